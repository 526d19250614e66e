"""The chart of a rule's trend: a bar for each update, as high as the share of its rows that broke the rule."""

from collections.abc import Sequence
from dataclasses import dataclass

from medallion_assets.service.tables.rules import Point
from medallion_assets.web.templating import share, time

# In the units of the SVG in templates/table/rules.html.jinja.
_WIDTH, _HEIGHT, _WIDEST_SLOT = 180, 28, 12


@dataclass(frozen=True)
class Bar:
    """One update's bar. An update in which no row broke the rule has a flat one."""

    x: float
    y: float
    width: float
    height: float
    point: Point
    title: str


@dataclass(frozen=True)
class Trend:
    """The `bars`, with the newest at the right edge. The tallest stands for the share `highest`."""

    bars: list[Bar]
    highest: float


def trend_of(points: Sequence[Point]) -> Trend:
    highest = max(point.share for point in points)
    slot = min(_WIDTH / len(points), _WIDEST_SLOT)
    bars = []
    for number, point in enumerate(points):
        height = max(2.0, _HEIGHT * point.share / highest) if point.failed else 1.0
        x = _WIDTH - slot * (len(points) - number - 0.25)
        title = f"{time(point.when)}: {point.failed:,} of {point.rows:,} ({share(point.share)})"
        bars.append(Bar(round(x, 1), round(_HEIGHT - height, 1), round(slot * 0.75, 1), round(height, 1), point, title))
    return Trend(bars, highest)
