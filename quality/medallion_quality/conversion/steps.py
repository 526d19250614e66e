"""The result of building a column's conversion: its SQL, and the intermediate columns that this SQL refers to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# Intermediate columns that are added in one projection: the SQL for each, by its name. They may refer to the columns of
# earlier steps, but not to each other.
Step = Mapping[str, str]


@dataclass(frozen=True)
class Conversion:
    """The SQL that converts one column.

    - `value` is the converted value, which is NULL if conversion fails.
    - `text` is the text that the value is made from. It is None if conversion cannot fail.
    - `lost` takes the place of `text` if a value can convert in part. It is the text of what did not, or NULL.
    - `steps` have to be added as columns first, in order, because the other SQL may refer to them.
    - `is_skipped` and `is_repeated` are conditions for a local time that never occurs, or occurs twice, because the
      clocks change.
    """

    value: str
    text: str | None = None
    steps: Sequence[Step] = ()
    is_skipped: str | None = None
    is_repeated: str | None = None
    lost: str | None = None
