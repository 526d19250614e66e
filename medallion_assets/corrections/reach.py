"""Checking, before a retraction is made, that every table downstream will be able to apply it.

A *retraction* takes rows out of a table: a file is withdrawn, rows are erased, or a fix is undone. An incremental table
that cannot find the rows that came from those has to be rebuilt, which the user must ask for with `--rebuild`.
"""

from collections.abc import Collection

from medallion_assets.catalog.layout.state_fields import Retraction
from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.state import state_of
from medallion_assets.model.errors import Refused
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.run import Run
from medallion_assets.update.planning.traceability import why_untraceable
from medallion_assets.update.planning.upstream import own_copy_of
from medallion_resources.delta.lake import Lake


def tables_downstream(pipeline: Pipeline, lake: Lake, tables: Collection[str]) -> list[str]:
    """These tables of the pipeline, and its others that depend on them or have ever been made from them, in order.

    Bronze tables come first, because the pipeline's own order knows nothing of the inputs that a table no longer reads.
    """
    reached = pipeline.downstream(Lineage(lake).downstream(tables))
    return sorted(reached, key=lambda name: name not in pipeline.bronze)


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
    lineage = Lineage(run.lake)
    for name in tables_downstream(pipeline, run.lake, [retraction.table]):
        if name == retraction.table:
            continue
        node, state = pipeline.nodes[name], state_of(run.lake.open(name))
        todays_inputs = [read.name for read in node.all_reads()]
        copies = {}
        for source in dict.fromkeys([*todays_inputs, *lineage.reads(name)]):
            # A quarantine loses rows together with the table that owns it.
            main_table = lineage.main_table(source)
            if source in todays_inputs and main_table in pipeline.nodes:
                if main_table in reached:
                    copies[source] = reached[main_table]
            elif source in todays_inputs and lineage.is_made_by_sql(source) and not retraction.erases:
                continue  # Only an erasure has such a table made again.
            elif retraction.table in lineage.upstream(source):
                copies[source] = retraction
        if not copies:
            continue
        reached[name] = own_copy_of(node, state, copies)
        is_stored = state.kind is not None
        if not (is_stored and node.table.kind.is_incremental):
            continue  # Its next update makes all its rows anyway.
        if rebuilt := next((read.name for read in node.streams() if read.name in to_rebuild), None):
            to_rebuild[name] = f"it streams from {rebuilt}"
        elif why := why_untraceable(run.lake, node, reached[name], copies):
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
