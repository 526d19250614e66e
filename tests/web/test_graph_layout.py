"""The layout of the lineage graph."""

import itertools
import random

import pytest

from medallion_assets.web.pages.graph_layout import NODE_HEIGHT, connected_parts, lay_out

WIDTH = 100


@pytest.fixture(scope="module")
def graph():
    """200 nodes, of which most read up to three earlier ones."""
    chance, names = random.Random(1), [f"t{number}" for number in range(200)]
    return {name: chance.sample(names[:at], min(at, chance.randint(0, 3))) for at, name in enumerate(names)}


@pytest.fixture(scope="module")
def layout(graph):
    return lay_out(graph, WIDTH)


def test_each_node_is_to_the_right_of_its_inputs(graph, layout):
    for name, inputs in graph.items():
        assert all(layout.corners[source][0] + WIDTH < layout.corners[name][0] for source in inputs)


def test_no_nodes_overlap(layout):
    for (x, y), (other_x, other_y) in itertools.combinations(layout.corners.values(), 2):
        assert abs(x - other_x) > WIDTH or abs(y - other_y) > NODE_HEIGHT


def test_every_node_is_inside_the_drawing(layout):
    for x, y in layout.corners.values():
        assert 0 <= x <= layout.width - WIDTH
        assert 0 <= y <= layout.height - NODE_HEIGHT


def test_edges_that_need_not_cross_do_not():
    corners = lay_out({"a": [], "b": [], "of_b": ["b"], "of_a": ["a"], "end": ["of_b", "of_a"]}, WIDTH).corners
    assert corners["of_a"][1] == corners["a"][1]
    assert corners["of_b"][1] == corners["b"][1]


def test_unconnected_nodes_are_separate_parts():
    parts = connected_parts({"b": ["a"], "alone": [], "a": [], "c": ["a"]})
    assert [set(part) for part in parts] == [{"a", "b", "c"}, {"alone"}]
