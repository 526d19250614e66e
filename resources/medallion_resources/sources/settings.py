"""What a pipeline declares about the source of a bronze table, whatever kind of source it is."""

from abc import ABC, abstractmethod
from typing import Any, Literal


class SourceSettings(ABC):
    """The settings of a source, such as those of `ma.Files`. Making them reads no data."""

    # Where the records come from, as messages and descriptions show it, such as a folder. It has no credentials.
    path: str
    # Whether a record that cannot be read goes to quarantine ("drop"), or fails the load.
    on_malformed: Literal["drop", "fail"] = "drop"

    @abstractmethod
    def definition(self) -> dict[str, Any]:
        """Return the settings that decide which rows the table gets, as values that JSON can hold.

        Lakes store a digest of them. Leave out a setting that is at its default, so that adding a setting later does
        not make every table look edited.
        """
