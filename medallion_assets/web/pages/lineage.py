"""The lineage graph of the overview: a box for each table, with its name and its health."""

from collections.abc import Sequence
from dataclasses import dataclass

from medallion_assets.service.health.table_health import TableHealth
from medallion_assets.web.health_labels import Label, health_labels
from medallion_assets.web.pages.graph_layout import Graph, Layout, connected_parts, lay_out

# In pixels. The server cannot measure text, so a box is sized for characters that are a little wider than most.
_CHARACTER_WIDTH, _PADDING, _LEAST_WIDTH = 7.4, 26, 148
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

    @property
    def least_width(self) -> int:
        characters = max(len(self.short_name), len(self.label.text))
        return max(_LEAST_WIDTH, round(characters * _CHARACTER_WIDTH) + _PADDING)


@dataclass(frozen=True)
class LineageGraph:
    """The graph as one drawing for each of its connected `parts`, so that small ones can stand side by side."""

    parts: list[Layout]
    boxes: dict[str, Box]


def lineage_graph(tables: Sequence[TableHealth], with_outside_inputs: bool) -> LineageGraph:
    """The graph of these tables, and if asked, of their other inputs. The part with the first table comes first."""
    labels = {table.name: health_labels(table)[0] for table in tables}
    graph = _inputs_by_table(tables, with_outside_inputs)
    boxes = {
        name: Box(name, _shortened(name), labels.get(name, _OUTSIDE), inputs, has_page=name in labels)
        for name, inputs in graph.items()
    }
    widths = {name: box.least_width for name, box in boxes.items()}
    return LineageGraph([lay_out(part, widths) for part in connected_parts(graph)], boxes)


def _inputs_by_table(tables: Sequence[TableHealth], with_outside_inputs: bool) -> Graph:
    """What each table reads. A quarantine is drawn as the table that it belongs to."""
    owners = {table.node.quarantine_name: table.name for table in tables} | {table.name: table.name for table in tables}
    graph: dict[str, list[str]] = {table.name: [] for table in tables}
    for table in tables:
        for name in table.node.inputs:
            if name in owners:
                graph[table.name].append(owners[name])
            elif with_outside_inputs:
                graph[table.name].append(name)
                graph[name] = []
    return graph


def _shortened(name: str) -> str:
    """A long name without its middle. Names that are alike tend to differ in their schema, or at their end."""
    if len(name) <= _LONGEST_LINE:
        return name
    half = _LONGEST_LINE // 2
    return f"{name[: half - 1]}…{name[-half:]}"
