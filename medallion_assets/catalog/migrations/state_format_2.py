"""States of formats 1 and 2, which were one manifest, with samples of bad rows and other values from rows in it."""

from medallion_assets.catalog.layout.state_fields import State
from medallion_assets.catalog.layout.state_manifests import FORMAT, parse_state, split_into_manifests
from medallion_assets.catalog.migrations import row_ids_format_2, state_format_1
from medallion_resources.delta.protocol.manifests import Manifest

# The key that marks a manifest which was rewritten from format 1. The table's next update stores one without it.
_FROM_FORMAT_1 = "from_format_1"


def read_any_format(manifest: Manifest, table: str) -> State:
    """The state in a manifest of this table, be it in today's format or in an earlier one."""
    content = manifest.content_if_known(FORMAT, table)
    if manifest.format == 1:
        content = state_format_1.migrate(content)
    return row_ids_format_2.with_table_number(parse_state(content), table)


def is_from_format_1(manifest: Manifest) -> bool:
    """Whether the state has its kind and its definition in the form that `state_format_1.recognise` takes."""
    return manifest.format == 1 or _FROM_FORMAT_1 in manifest.content


def in_format_3(manifest: Manifest, table: str) -> tuple[Manifest, Manifest | None]:
    """An old manifest as format 3 stores it: one manifest without values from rows, and another with them, if any."""
    published, values = split_into_manifests(read_any_format(manifest, table))
    if manifest.format == 1:
        return Manifest(FORMAT, published.content | {_FROM_FORMAT_1: True}), values
    return published, values
