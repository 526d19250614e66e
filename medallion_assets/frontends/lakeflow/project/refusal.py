"""The error of a Lakeflow project that cannot be run as it is."""

from collections.abc import Sequence

from medallion_assets.model.tables import Table, View
from medallion_quality.errors import DefinitionError


class Unloadable(DefinitionError):
    """Raised when a project has problems. The message has a line for each problem, which starts with its file and line.

    `rest` are the tables and views that could be built in spite of the problems.
    """

    def __init__(self, problems: Sequence[str], rest: Sequence[Table | View] = ()) -> None:
        super().__init__("\n".join(problems))
        self.rest = rest
