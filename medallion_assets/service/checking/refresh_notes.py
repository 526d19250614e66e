"""The notes in which `medallion check` says how a table is going to be refreshed."""

from medallion_assets.model.fingerprint import CLOCK_DEPENDENCY
from medallion_assets.model.kinds import Recomputed, RecomputedKeyed
from medallion_assets.model.node import Node
from medallion_assets.update.flows.evaluation import Transformed
from medallion_assets.update.groups.choice import why_no_keys


def why_recomputed(node: Node) -> str | None:
    """A note for a table that was declared as a streaming table, and has to be recomputed."""
    kind = node.table.kind
    if isinstance(kind, Recomputed | RecomputedKeyed) and kind.because:
        return f"it is kept as a materialized view, because {kind.because}"
    return None


def unknown_dependency_note(node: Node) -> str | None:
    """A note for a table whose code depends on something that cannot be fingerprinted."""
    unknown_dependency = node.fingerprint.unknown_dependency
    if unknown_dependency == CLOCK_DEPENDENCY and node.table.kind.stands_for_stream:
        return None
    if unknown_dependency and not node.table.kind.is_incremental:
        return f"it is recomputed in every run, because {unknown_dependency}"
    return (
        f"an edit may go unnoticed, because {unknown_dependency}"
        if unknown_dependency and unknown_dependency != CLOCK_DEPENDENCY
        else None
    )


def how_refreshed(node: Node, transformed: Transformed) -> str:
    """A note that says whether a recomputed table is refreshed in full, or only in the groups that have changed."""
    if transformed.volatile and node.table.kind.stands_for_stream:
        return " ".join(["it is recomputed in full when an input changes.", *transformed.notes]).removesuffix(".")
    if transformed.volatile:
        return "it is recomputed in every run, because it reads the clock, or something besides its inputs"
    ways = {}
    for name in dict.fromkeys(read.name for read in node.all_reads() if not read.view):
        if reason := why_no_keys(node, name, transformed.groupings):
            ways[name] = f"in full, because {reason}"
        else:
            ways[name] = f"incrementally, by {' and '.join(key.column for key in transformed.groupings[name].keys)}"
    if len(set(ways.values())) == 1:
        return f"it is recomputed {next(iter(ways.values()))}"
    return "; ".join(f"when {name} changes, it is recomputed {way}" for name, way in ways.items())
