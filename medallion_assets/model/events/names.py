"""The names of event logs. A query reads an event log as it reads a table, so each way to ask for one has a name.

event_log(TABLE(sales.orders))      sales.orders__event_log
event_log('shop/sales')             medallion.event_log_shop_sales
a bundle's `event_log:`             the name that the bundle gives
"""

import re
from collections.abc import Sequence

from medallion_assets.model.bundles.bundle import Bundle, Unresolved
from medallion_resources.delta.layout.names import HISTORY_SCHEMA, split_catalog

OF_TABLE = "__event_log"
_OF_PIPELINE = f"{HISTORY_SCHEMA}.event_log_"


def log_of_pipeline(pipeline: str) -> str:
    """The name of the event log of the pipeline with this id or name."""
    return _OF_PIPELINE + re.sub(r"[^a-z0-9]+", "_", pipeline.lower())


def is_call_of_event_log(name: str) -> bool:
    """Whether the name stands for a call of the function `event_log`."""
    return name.endswith(OF_TABLE) or split_catalog(name)[1].startswith(_OF_PIPELINE)


def published_log(bundle: Bundle, key: str) -> str | None:
    """The name that a bundle's pipeline gives its event log, which is in the pipeline's schema by default.

    None if it gives none, or if the name needs a variable that has no value. That must not stop the pipeline.
    """
    pipeline = bundle.pipelines[key]
    given = pipeline.get("event_log")
    if not isinstance(given, dict) or not given.get("name"):
        return None
    # An older pipeline has its schema in `target`, with or without a catalog.
    schema = given.get("schema") or pipeline.get("schema") or pipeline.get("target") or "default"
    parts = [given.get("catalog") or pipeline.get("catalog"), schema, given["name"]]
    if any(isinstance(part, Unresolved) for part in parts):
        return None
    name = ".".join(str(part) for part in parts if part).replace("`", "").lower()
    return ".".join(name.split(".")[-3:])


def is_published_log(name: str, bundles: Sequence[Bundle]) -> bool:
    """Whether a pipeline of these bundles gives its event log this name. The name may lack its catalog."""
    published = (published_log(bundle, key) for bundle in bundles for key in bundle.pipelines)
    return any(each and f".{each}".endswith(f".{name}") for each in published)


def is_known_log(name: str, bundles: Sequence[Bundle]) -> bool:
    """Whether a project can tell by itself, without a lake, that the input of this name is an event log."""
    return is_call_of_event_log(name) or is_published_log(name, bundles)
