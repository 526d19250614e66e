"""Opening a table by the name that a person has typed, and saying why there is none."""

import time

from medallion_assets.catalog.renames.old_names import renamed_to
from medallion_assets.model.errors import Refused
from medallion_quality.errors import nearest
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.names import main_table_of
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import awaits_commit

# An update commits its quarantine just after its table. These are the waits for that, in seconds.
_WAITS = (0.05, 0.2, 0.5, 1.0)


def open_named(lake: Lake, name: str, subject: str = "") -> TableVersion:
    """The table's latest version. If there is none, raise `Refused` with a message that starts with `subject`."""
    if table := lake.open(name):
        return table
    if new_name := renamed_to(lake, name):
        raise Refused(f"{subject}has been renamed to {new_name}. Use that name.")
    if main_table_of(name) != name and lake.has_log(main_table_of(name)) and _is_locked_out(lake, name):
        raise Refused(f"{subject}would be under the lake's _restricted folder, which you may not read.")
    if lake.root.local and not lake.root.exists():
        raise Refused(f"{subject}is not in the lake: there is no folder {lake.root}.")
    suggestion = nearest(name, lake.tables(only_readable=True))
    raise Refused(f"{subject}is not in the lake at {lake.root}. {suggestion}".strip())


def _is_locked_out(lake: Lake, name: str) -> bool:
    try:
        lake.folders(name).restricted.exists()
    except PermissionError:
        return True
    return False


def wait_for_pending_commit(lake: Lake, name: str) -> None:
    """Wait up to two seconds for a quarantine or a table of fixes to be committed. Raise `Refused` if it is not."""
    main_table = main_table_of(name)
    if main_table == name:
        return
    for wait in (0, *_WAITS):
        time.sleep(wait)
        if not awaits_commit(lake, main_table, name):
            return
    raise Refused(
        f"{name} lacks the rows of the last update of {main_table}, which was interrupted or is still under way. "
        "No row is lost. Run the pipeline, and read the table again."
    )
