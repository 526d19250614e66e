"""The layout of the lineage graph."""

import itertools
import random

import pytest

from medallion_assets.web.pages.graph_layout import connected_parts, lay_out


@pytest.fixture(scope="module")
def graph():
    """200 nodes, of which most read up to three earlier ones."""
    chance, names = random.Random(1), [f"t{number}" for number in range(200)]
    return {name: chance.sample(names[:at], min(at, chance.randint(0, 3))) for at, name in enumerate(names)}


@pytest.fixture(scope="module")
def layout(graph):
    return lay_out(graph, {name: 40 * len(name) for name in graph})


def test_each_node_is_to_the_right_of_its_inputs(graph, layout):
    for name, inputs in graph.items():
        for source in map(layout.places.get, inputs):
            assert source.x + source.width < layout.places[name].x


def test_no_nodes_overlap(layout):
    by_position = sorted(layout.places.values(), key=lambda place: (place.x, place.y))
    for first, second in itertools.combinations(by_position, 2):
        assert first.x + first.width < second.x or first.y + first.height < second.y


def test_every_node_is_inside_the_drawing(layout):
    for place in layout.places.values():
        assert 0 <= place.x <= layout.width - place.width
        assert 0 <= place.y <= layout.height - place.height


def test_edges_that_need_not_cross_do_not():
    graph = {"a": [], "b": [], "of_b": ["b"], "of_a": ["a"], "end": ["of_b", "of_a"]}
    places = lay_out(graph, dict.fromkeys(graph, 100)).places
    assert places["of_a"].y == places["a"].y
    assert places["of_b"].y == places["b"].y


def test_unconnected_nodes_are_separate_parts():
    parts = connected_parts({"b": ["a"], "alone": [], "a": [], "c": ["a"]})
    assert [set(part) for part in parts] == [{"a", "b", "c"}, {"alone"}]
