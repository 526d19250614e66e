"""The Jinja environment that all pages share, and its filters for numbers, shares, times and names."""

import datetime as dt
import functools
import re
from importlib import resources

import jinja2
from markupsafe import Markup

from medallion_assets.web.health_labels import health_labels
from medallion_assets.web.value_markup import shown_value

_UNITS_IN_SECONDS = {"day": 86_400, "hour": 3_600, "minute": 60}
_LONGEST_UNBROKEN = 32


@functools.cache
def environment() -> jinja2.Environment:
    """The environment for the folder `templates`, which escapes every value."""
    jinja = jinja2.Environment(
        loader=jinja2.PackageLoader("medallion_assets.web"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    jinja.filters |= {
        "number": number,
        "counted": counted,
        "share": share,
        "time": time,
        "ago": ago,
        "breakable": breakable,
        "health_labels": health_labels,
        "shown_value": shown_value,
    }
    jinja.globals["inlined"] = inlined
    return jinja


def inlined(file_name: str) -> Markup:
    """The text of a file in the folder `static`, for a page that has to work as a single file."""
    return Markup(resources.files("medallion_assets.web").joinpath("static", file_name).read_text(encoding="utf-8"))


def number(value: float) -> str:
    return f"{value:,}"


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """A count with its noun: "1 row", "1,200 rows", or with both forms given, "3 rows are"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def share(part: float, total: float = 1) -> str:
    """`part` of `total` as a percentage. A small share is never rounded to 0%, nor a large one to 100%."""
    percent = 100 * part / total if total else 0
    if 0 < percent < 0.01:
        return "<0.01%"
    if 99.9 < percent < 100:
        return ">99.9%"
    if 0 < percent < 1:
        return f"{percent:.2f}%"
    return f"{percent:.1f}".removesuffix(".0") + "%"


def time(when: dt.datetime) -> str:
    return f"{when.astimezone(dt.UTC):%Y-%m-%d %H:%M} UTC"


def ago(when: dt.datetime) -> str:
    """How long ago a time was, in its largest unit: "3 hours ago"."""
    seconds = (dt.datetime.now(dt.UTC) - when).total_seconds()
    for unit, length in _UNITS_IN_SECONDS.items():
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"


def breakable(name: str) -> Markup:
    """A name or a path as HTML. A long one wraps after its slashes, and a long part of it after its underscores."""
    pieces = []
    for part in _split_if_long(name, after="/"):
        pieces += _split_if_long(part, after="_")
    return Markup("<wbr>").join(pieces)


def _split_if_long(text: str, after: str) -> list[str]:
    return re.split(f"(?<={after})", text) if len(text) > _LONGEST_UNBROKEN else [text]
