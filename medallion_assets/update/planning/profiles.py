"""When a table has to be updated for the sake of its profiles, although it has no new rows to read."""

from medallion_assets.catalog.marks.sensitive import columns_to_keep_no_values_of
from medallion_assets.catalog.state import state_of
from medallion_assets.update.planning.plan import Plan
from medallion_resources.delta.lake import Lake


def are_profiles_due(lake: Lake, plan: Plan) -> bool:
    """Whether a file without rows has been loaded, or stored profiles have values of a column that is now sensitive."""
    if columns_to_keep_no_values_of(lake, plan.node.name).among(plan.state.profiles.columns_with_values):
        return True
    for name in plan.node.followed_inputs:
        loads = state_of(plan.inputs[name]).loads
        profiled = plan.state.profiles.last_batches.get(loads.table_number)
        if loads.has_ledger and profiled is not None and loads.last_batch > profiled:
            return True
    return False
