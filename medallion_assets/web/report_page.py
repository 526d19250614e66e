"""Rendering the quality report as HTML. Jinja escapes every name and value, and the page runs no script."""

import datetime as dt
import math
from collections.abc import Sequence
from dataclasses import dataclass

from medallion_assets.service.tables.figures import TableFigures
from medallion_assets.service.tables.rules import Point
from medallion_assets.web import templating
from medallion_assets.web.templating import share, time

_PLOT_LEFT, _PLOT_WIDTH, _PLOT_TOP, _PLOT_HEIGHT = 46, 254, 6, 46
_MOST_BARS = 60


@dataclass(frozen=True)
class Bar:
    """One bar of a chart, in the SVG's own units."""

    x: float
    y: float
    width: float
    height: float
    committed: bool
    title: str


@dataclass(frozen=True)
class Chart:
    """A rule's share of failed rows over time, with the labels of its axes."""

    bars: list[Bar]
    top: str
    first: str
    last: str
    loads_per_bar: int


def render(tables: Sequence[TableFigures]) -> str:
    """The report on these tables, as one HTML page."""
    environment = templating.environment()
    environment.filters |= {"chart": chart}
    return environment.get_template("report.html.jinja").render(tables=tables, made=time(dt.datetime.now(dt.UTC)))


def chart(points: Sequence[Point]) -> Chart:
    """A bar for each update or, when there are many, for the worst of each run of neighbouring updates."""
    updates_per_bar = math.ceil(len(points) / _MOST_BARS)
    groups = [points[start : start + updates_per_bar] for start in range(0, len(points), updates_per_bar)]
    drawn = [max(group, key=lambda point: point.share) for group in groups]
    highest = max(point.share for point in drawn)
    # The axis ends at the first round share that is high enough: 0.01%, 0.02%, 0.05%, 0.1% and so on.
    top = next(step * 10.0**power for power in range(-4, 1) for step in (1, 2, 5) if step * 10.0**power >= highest)
    slot = _PLOT_WIDTH / len(drawn)
    width = min(slot * 0.75, 24)
    bars = []
    for number, point in enumerate(drawn):
        height = max(1.0, _PLOT_HEIGHT * point.share / top) if point.failed else 0.0
        title = f"{time(point.when)}: {point.failed:,} of {point.rows:,} ({share(point.share)})"
        x = _PLOT_LEFT + slot * (number + 0.5) - width / 2
        y = _PLOT_TOP + _PLOT_HEIGHT - height
        bars.append(Bar(round(x, 1), round(y, 1), round(width, 1), round(height, 1), point.committed, title))
    last = f"{points[-1].when:%d %b %H:%M}" if len(points) > 1 else ""
    return Chart(bars, share(top), f"{points[0].when:%d %b %H:%M}", last, updates_per_bar)
