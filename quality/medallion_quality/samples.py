"""Example rows, shortened and converted to JSON values so that a message or a check result can show them."""

import datetime as dt
import json
import math
from typing import Any

_LONGEST_TEXT = 200


def plain(value: object) -> Any:
    """The value in types that JSON has. Long lists and texts are cut short."""
    match value:
        case dict():
            return {str(key): plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value[:20]]
        case None | int():
            return value
        case float() if math.isfinite(value):
            return value
        case dt.date():
            return value.isoformat()
    text = str(value)
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"


def as_json(row: object) -> str:
    return json.dumps(plain(row), ensure_ascii=False)
