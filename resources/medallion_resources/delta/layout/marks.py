"""What the lake's record has about sensitive columns: the marks that were declared, and what columns are made from.

Both are kept for each *step* of a table. The steps are its views, the queries of those and of the table, and the table
itself, which is the step `OWN_STEP`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

OWN_STEP = ""
# The step that stands for a table's earlier queries, if it has rows of them and their lineage was never recorded.
EARLIER_QUERIES = "earlier queries"
# As a source, it stands for every column. As a step's own column, it stands for those that are not listed.
ANY_COLUMN = "*"


@dataclass(frozen=True)
class Marks:
    """The columns that a table or a view declares as `sensitive`, and those that it has `cleared` of any mark."""

    sensitive: list[str] = field(default_factory=list)
    cleared: list[str] = field(default_factory=list)
    # Regular expressions for more sensitive columns.
    patterns: list[str] = field(default_factory=list)
    # The other names of its sensitive columns: those that they had before, and those that its contract reads.
    other_names: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.sensitive or self.cleared or self.patterns)


@dataclass(frozen=True)
class Source:
    """A column that another is made from: of the input with the full name `table`, or else of an earlier `step`."""

    column: str
    table: str | None = None
    step: str = OWN_STEP


@dataclass(frozen=True)
class ColumnLineage:
    """For each step of a table, the `sources` of each of its columns."""

    # Of the definition and the inputs' columns that it was worked out for.
    digest: str
    # The table's `reads` in the record at that time. It does not hold for any others, as after a rename.
    reads: list[str]
    sources: dict[str, dict[str, list[Source]]]

    def input_columns(self, column: Source, visited: set[Source]) -> Iterator[Source]:
        """Follow a column of one of the table's steps back to the columns of its inputs."""
        if column.table:
            yield column
        elif column.column != ANY_COLUMN and column not in visited:
            visited.add(column)
            for source in self.sources.get(column.step, {}).get(column.column, []):
                yield from self.input_columns(source, visited)
