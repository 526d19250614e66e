"""Opening a table by the name that a person has typed, and saying why there is none."""

from medallion_assets.catalog.renames.old_names import renamed_to
from medallion_assets.model.errors import Refused
from medallion_quality.errors import nearest
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.names import main_table_of
from medallion_resources.delta.table_version import TableVersion


def open_named(lake: Lake, name: str, subject: str = "") -> TableVersion:
    """The table's latest version. If there is none, raise `Refused` with a message that starts with `subject`."""
    if table := lake.open(name):
        return table
    if new_name := renamed_to(lake, name):
        raise Refused(f"{subject}has been renamed to {new_name}. Use that name.")
    if main_table_of(name) != name and lake.has_log(main_table_of(name)) and _is_locked_out(lake, name):
        raise Refused(f"{subject}would be under the lake's _restricted folder, which you may not read.")
    suggestion = nearest(name, lake.tables(only_readable=True))
    raise Refused(f"{subject}is not in the lake at {lake.root}. {suggestion}".strip())


def _is_locked_out(lake: Lake, name: str) -> bool:
    try:
        lake.folders(name).restricted.exists()
    except PermissionError:
        return True
    return False
