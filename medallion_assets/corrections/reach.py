"""Whether an amendment can be followed through the tables downstream, asked before it is made."""

from medallion_assets.catalog.layout.quarantine_columns import owner_of
from medallion_assets.catalog.layout.state_fields import Retraction
from medallion_assets.catalog.state import state_of
from medallion_assets.model.errors import Refused
from medallion_assets.model.run import Run
from medallion_assets.update.planning.traceability import why_untraceable
from medallion_assets.update.planning.upstream import as_it_reaches


def require_reach(run: Run, retraction: Retraction, already_rebuilt: dict[str, str] | None = None) -> list[str]:
    """Refuse it if a table would have to be rebuilt, unless that is asked for and allowed. Returns notes on those.

    `already_rebuilt` has the reason for each table that is known to need that.
    """
    pipeline, reached, rebuilt = run.pipeline, {retraction.table: retraction}, dict(already_rebuilt or {})
    for name in pipeline.downstream([retraction.table])[1:]:
        node, state = pipeline.nodes[name], state_of(run.lake.open(name))
        owners = {
            read.name: owner_of(read.name) if read.name in pipeline.quarantines else read.name
            for read in node.all_reads()
        }
        copies = {read: reached[owner] for read, owner in owners.items() if owner in reached}
        if not copies:
            continue
        reached[name] = as_it_reaches(node, state, copies)
        if not (node.table.kind.is_incremental and state.kind):
            continue
        through = copies.keys() & state.progress.inputs.keys()
        if source := next((read.name for read in node.streams() if read.name in rebuilt), None):
            rebuilt[name] = f"it streams from {source}"
        elif why := why_untraceable(run.lake, node, reached[name], through):
            rebuilt[name] = why
    reasons = "".join(f"\n  {name}: {why}." for name, why in rebuilt.items())
    if forbidding := [name for name in rebuilt if not pipeline.nodes[name].table.allow_full_refresh]:
        raise Refused(
            f"is left as it was. These would have to be rebuilt, and {forbidding[0]} forbids a full refresh:{reasons}"
        )
    if rebuilt and not retraction.may_rebuild:
        raise Refused(
            f"is left as it was. These would have to be rebuilt:{reasons}\n  That gives all their rows today's "
            "transform, rules and joined values. To go ahead, add --rebuild."
        )
    return [f"{name} is rebuilt, because {why}." for name, why in rebuilt.items()]
