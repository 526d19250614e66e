"""Checking, before a retraction is made, that every table downstream will be able to apply it.

A *retraction* takes rows out of a table: a file is withdrawn, rows are erased, or a fix is undone. An incremental table
that cannot find the rows that came from those has to be rebuilt, which the user must ask for with `--rebuild`.
"""

from medallion_assets.catalog.layout.quarantine_columns import owner_of
from medallion_assets.catalog.layout.state_fields import Retraction
from medallion_assets.catalog.state import state_of
from medallion_assets.model.errors import Refused
from medallion_assets.model.run import Run
from medallion_assets.update.planning.traceability import why_untraceable
from medallion_assets.update.planning.upstream import own_copy_of


def require_downstream_can_apply(
    run: Run, retraction: Retraction, known_rebuilds: dict[str, str] | None = None
) -> list[str]:
    """Return a note for each table that the retraction will rebuild, with the reason.

    Raises `Refused` if there is such a table and the user has not asked for rebuilds, or the table forbids them.
    `known_rebuilds` has the reason for each table that the caller knows to need a rebuild.
    """
    pipeline = run.pipeline
    # Each table that the retraction reaches records its own copy of the retraction. A copy names no rows if the table
    # has not read them yet.
    reached = {retraction.table: retraction}
    to_rebuild = dict(known_rebuilds or {})
    _, *tables_downstream = pipeline.downstream([retraction.table])  # The first is the table itself.
    for name in tables_downstream:
        node, state = pipeline.nodes[name], state_of(run.lake.open(name))
        copies = {}
        for read in node.all_reads():
            # A quarantine loses rows together with the table that owns it.
            owner = owner_of(read.name) if read.name in pipeline.quarantines else read.name
            if owner in reached:
                copies[read.name] = reached[owner]
        if not copies:
            continue
        reached[name] = own_copy_of(node, state, copies)
        is_stored = state.kind is not None
        if not (is_stored and node.table.kind.is_incremental):
            continue  # Its next update makes all its rows anyway.
        # The table can have got the rows only from an input that it has read before.
        inputs_read_before = copies.keys() & state.progress.inputs.keys()
        if source := next((read.name for read in node.streams() if read.name in to_rebuild), None):
            to_rebuild[name] = f"it streams from {source}"
        elif why := why_untraceable(run.lake, node, reached[name], inputs_read_before):
            to_rebuild[name] = why
    reasons = "".join(f"\n  {name}: {why}." for name, why in to_rebuild.items())
    if forbidding := [name for name in to_rebuild if not pipeline.nodes[name].table.allow_full_refresh]:
        raise Refused(
            f"is left as it was. These would have to be rebuilt, and {forbidding[0]} forbids a full refresh:{reasons}"
        )
    if to_rebuild and not retraction.may_rebuild:
        raise Refused(
            f"is left as it was. These would have to be rebuilt:{reasons}\n  That gives all their rows today's "
            "transform, rules and joined values. To go ahead, add --rebuild."
        )
    return [f"{name} is rebuilt, because {why}." for name, why in to_rebuild.items()]
