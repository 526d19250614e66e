"""Laying out a graph without cycles from left to right, in layers. It knows nothing of tables.

Each node is one layer to the right of its last input. An edge that skips layers gets a *waypoint* in each of them,
which takes up room like a thin node, so that no edge runs behind a node. Edges from one node share their waypoints.
"""

import graphlib
import itertools
import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

# In pixels.
NODE_HEIGHT = 48
_ROW_GAP, _MARGIN = 12, 4
_LEAST_GAP, _WIDEST_GAP = 48, 180  # Between layers.
_SWEEPS = 4

# The inputs of each node. Every input is a node too.
Graph = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Rectangle:
    """Where a node is drawn. `x` and `y` are its top left corner."""

    x: int
    y: int
    width: int
    height: int = NODE_HEIGHT


@dataclass(frozen=True)
class Layout:
    """The size of a drawing, and the place of each node.

    `edges` is the data of one SVG path with all edges. `edges_of` has such a path for those at each node.
    """

    width: int
    height: int
    places: dict[str, Rectangle]
    edges: str
    edges_of: dict[str, str]


@dataclass(frozen=True)
class _Slot:
    """A place in a layer, for the node `name` or for a waypoint of the edges that leave that node."""

    name: str
    layer: int
    is_waypoint: bool = False

    @property
    def height(self) -> int:
        return 0 if self.is_waypoint else NODE_HEIGHT


# A piece of an edge, from one layer to the next.
_Step = tuple[_Slot, _Slot]


def connected_parts(graph: Graph) -> list[Graph]:
    """The parts of the graph that no edge joins, in the order of their first nodes."""
    neighbours = {name: list(inputs) for name, inputs in graph.items()}
    for name, inputs in graph.items():
        for source in inputs:
            neighbours[source].append(name)
    parts: list[Graph] = []
    seen = set()
    for first in graph:
        part, waiting = {}, [first]
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen.add(name)
                part[name] = graph[name]
                waiting += neighbours[name]
        if part:
            parts.append(part)
    return parts


def lay_out(graph: Graph, least_widths: Mapping[str, int]) -> Layout:
    """Place the nodes. All nodes of a layer get the width of its widest."""
    nodes = _node_slots(graph)
    routes = {(source, name): _route(nodes[source], nodes[name]) for name in graph for source in graph[name]}
    steps = list(dict.fromkeys(step for route in routes.values() for step in route))
    middles = _middles(list(nodes.values()), steps)
    top = min(middle - slot.height / 2 for slot, middle in middles.items())
    y = {slot: round(middle - top) + _MARGIN for slot, middle in middles.items()}
    lefts, rights = _layer_sides(nodes.values(), least_widths, steps, y)

    curves = {}
    for start, end in steps:
        from_x, to_x = rights[start.layer], lefts[end.layer]
        bend = (from_x + to_x) // 2
        through_waypoint = f"H{rights[end.layer]}" if end.is_waypoint else ""
        curves[start, end] = f"M{from_x} {y[start]}C{bend} {y[start]} {bend} {y[end]} {to_x} {y[end]}{through_waypoint}"
    edges_of = dict.fromkeys(nodes, "")
    for ends, route in routes.items():
        for name in ends:
            edges_of[name] += "".join(curves[step] for step in route)

    places = {}
    for name, slot in nodes.items():
        places[name] = Rectangle(lefts[slot.layer], y[slot] - NODE_HEIGHT // 2, rights[slot.layer] - lefts[slot.layer])
    height = max(y[slot] + slot.height // 2 for slot in y) + _MARGIN
    return Layout(rights[-1] + _MARGIN, height, places, "".join(curves.values()), edges_of)


def _node_slots(graph: Graph) -> dict[str, _Slot]:
    slots: dict[str, _Slot] = {}
    for name in graphlib.TopologicalSorter(graph).static_order():
        slots[name] = _Slot(name, max((slots[source].layer + 1 for source in graph[name]), default=0))
    return slots


def _route(source: _Slot, target: _Slot) -> list[_Step]:
    """The steps of the edge between two nodes."""
    waypoints = [_Slot(source.name, layer, is_waypoint=True) for layer in range(source.layer + 1, target.layer)]
    return list(itertools.pairwise([source, *waypoints, target]))


def _layer_sides(
    nodes: Collection[_Slot], least_widths: Mapping[str, int], steps: Sequence[_Step], y: Mapping[_Slot, int]
) -> tuple[list[int], list[int]]:
    """The left and the right side of each layer. Steep edges get a wider gap, in which they can be told apart."""
    widths = [0] * (1 + max(slot.layer for slot in nodes))
    for slot in nodes:
        widths[slot.layer] = max(widths[slot.layer], least_widths[slot.name])
    gaps = [_LEAST_GAP] * len(widths)
    for start, end in steps:
        gaps[start.layer] = max(gaps[start.layer], min(abs(y[end] - y[start]) // 3, _WIDEST_GAP))
    lefts, rights, x = [], [], _MARGIN
    for width, gap in zip(widths, gaps, strict=True):
        lefts.append(x)
        rights.append(x + width)
        x += width + gap
    return lefts, rights


def _middles(nodes: Sequence[_Slot], steps: Sequence[_Step]) -> dict[_Slot, float]:
    """How far down each slot's middle is.

    Sweeping left and right in turn, each slot moves towards the mean of its neighbours in the layer that was placed
    before. That keeps edges short, and few of them cross.
    """
    on_left, on_right = defaultdict(list), defaultdict(list)
    for start, end in steps:
        on_left[end].append(start)
        on_right[start].append(end)
    layers = defaultdict(list)
    for slot in dict.fromkeys([*nodes, *on_left]):
        layers[slot.layer].append(slot)
    middles: dict[_Slot, float] = dict.fromkeys(layers[0], 0)
    for is_leftwards in [False, *[True, False] * _SWEEPS]:
        neighbours = on_right if is_leftwards else on_left
        for layer in sorted(layers, reverse=is_leftwards):
            wanted = {
                slot: statistics.fmean(middles[each] for each in neighbours[slot] or [slot]) for slot in layers[layer]
            }
            middles |= _spread_out(wanted)
    return middles


def _spread_out(wanted: Mapping[_Slot, float]) -> dict[_Slot, float]:
    """The middles that are nearest to the `wanted` ones, such that the slots of a layer do not overlap."""
    slots = sorted(wanted, key=wanted.__getitem__)
    gaps = [(upper.height + lower.height) / 2 + _ROW_GAP for upper, lower in itertools.pairwise(slots)]
    packed = [0, *itertools.accumulate(gaps)]
    # Each slot wants to be some way below its place in a tight stack. Slots that would collide form a group, which
    # moves by the mean of what its slots want.
    groups: list[list[float]] = []
    for slot, place in zip(slots, packed, strict=True):
        group = [wanted[slot] - place]
        while groups and statistics.fmean(groups[-1]) > statistics.fmean(group):
            group = groups.pop() + group
        groups.append(group)
    moves = [move for group in groups for move in [statistics.fmean(group)] * len(group)]
    return {slot: place + move for slot, place, move in zip(slots, packed, moves, strict=True)}
