"""The lineage graph of the overview: a box for each table, with its name and its health."""

from collections.abc import Sequence
from dataclasses import dataclass

from medallion_assets.service.health.table_health import TableHealth
from medallion_assets.web.health_labels import Label, health_labels
from medallion_assets.web.pages.graph_layout import NODE_HEIGHT, Graph, Layout, connected_parts, lay_out

# In pixels. The server cannot measure text, so a box is sized for characters that are a little wider than most.
_CHARACTER_WIDTH, _PADDING, _LEAST_WIDTH = 7.4, 26, 168
_LONGEST_LINE = 32
_OUTSIDE = Label("Not in this pipeline", "outside")


@dataclass(frozen=True)
class Box:
    """One table in the graph. A table of another pipeline or tool has no page."""

    name: str
    short_name: str
    label: Label
    inputs: Sequence[str]
    has_page: bool


@dataclass(frozen=True)
class LineageGraph:
    """The graph as one drawing for each of its connected `parts`, so that small ones can stand side by side."""

    parts: list[Layout]
    boxes: dict[str, Box]
    box_width: int
    box_height: int = NODE_HEIGHT


def lineage_graph(tables: Sequence[TableHealth], inputs: Graph) -> LineageGraph:
    """The graph of these tables and their `inputs`. The part with the first table comes first."""
    labels = {table.name: health_labels(table)[0] for table in tables}
    graph = {name: inputs[name] for name in labels}
    graph |= {source: [] for name in labels for source in inputs[name] if source not in labels}
    boxes = {
        name: Box(name, _shortened(name), labels.get(name, _OUTSIDE), sources, has_page=name in labels)
        for name, sources in graph.items()
    }
    longest = max((len(box.short_name) for box in boxes.values()), default=0)
    width = max(_LEAST_WIDTH, round(longest * _CHARACTER_WIDTH) + _PADDING)
    return LineageGraph([lay_out(part, width) for part in connected_parts(graph)], boxes, width)


def _shortened(name: str) -> str:
    """A long name without its middle. Names that are alike tend to differ in their schema, or at their end."""
    if len(name) <= _LONGEST_LINE:
        return name
    half = _LONGEST_LINE // 2
    return f"{name[: half - 1]}…{name[-half:]}"
