"""Rows made small and plain enough to show in a message or a check."""

import datetime as dt
import json
import math
from typing import Any

_LONGEST = 200


def plain(value: object) -> Any:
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
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "…"


def as_json(row: object) -> str:
    return json.dumps(plain(row), ensure_ascii=False)
