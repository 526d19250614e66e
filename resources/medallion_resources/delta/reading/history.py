"""A table's history: when each of its versions was committed, and by which operation."""

import datetime as dt
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from medallion_resources.delta.protocol.log import read_actions
from medallion_resources.delta.table_version import TableVersion

_START_OF_1970 = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


@dataclass(frozen=True)
class PastCommit:
    """The commit that made one `version`. `info` is its `commitInfo`, in which another tool may have quoted rows."""

    version: int
    time: dt.datetime
    info: Mapping[str, Any]

    @property
    def operation(self) -> str | None:
        """Delta's word for what was done, such as WRITE or OPTIMIZE."""
        return self.info.get("operation")


def commits_of(table: TableVersion) -> Iterator[PastCommit]:
    """Yield the commit of this version and those before it, newest first, as far as the log goes back."""
    for version in range(table.version, -1, -1):
        entry = table.log_entry(version)
        actions = read_actions(entry)
        if actions is None:
            return
        info = {key: value for action in actions for key, value in action.get("commitInfo", {}).items()}
        milliseconds = info.get("inCommitTimestamp") or info.get("timestamp") or entry.info().mtime_ns // 10**6
        yield PastCommit(version, _START_OF_1970 + dt.timedelta(milliseconds=milliseconds), info)
