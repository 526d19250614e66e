"""Naming the columns of a CSV file as Spark does, from its first row and from the schema that the read declares."""

from collections import Counter
from collections.abc import Sequence

from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.column_names import clean_name
from medallion_resources.sources.spark_rules import SparkRules


def column_names(
    first_row: Sequence[str | None], is_header: bool, schema: Sequence[str], rules: SparkRules
) -> tuple[list[str], str | None]:
    """Return the name for each position in a record, and a warning if the first row is at odds with the schema.

    `schema` has the declared columns that the file itself has to fill, so none that come from its folders.
    """
    if not schema:
        return _header_names(first_row if is_header else [None] * len(first_row)), None
    header = _header_names(first_row)
    in_file, in_schema = set(map(clean_name, header)), set(map(clean_name, schema))
    if not is_header:
        if in_file == in_schema:
            return list(schema), "its first row names the columns, and was loaded as a row. Set header to true"
        return list(schema), None
    has_the_same_names = in_schema <= in_file <= set(map(clean_name, rules.schema))
    # Spark's own reader goes by position, so for that reader the order of the names counts too.
    is_in_order = [name for name in map(clean_name, header) if name in in_schema] == list(map(clean_name, schema))
    if has_the_same_names and (is_in_order or rules.other_header not in ("position", "hold")):
        return header, None
    if rules.other_header == "hold":
        raise UnreadableFile("its header does not have the names of the schema in order, and enforceSchema is false")
    is_contained = in_schema <= in_file or in_file <= in_schema
    if rules.other_header == "name" or (rules.other_header == "by_name_if_contained" and is_contained):
        missing = ", ".join(name for name in schema if clean_name(name) not in in_file)
        return header, f"its header lacks {missing}, which its rows have as NULL" if missing else None
    difference = "another order" if has_the_same_names else "other names"
    return list(schema), f"its header has {difference} than the schema, and was read by position as {', '.join(schema)}"


def _header_names(cells: Sequence[str | None]) -> list[str]:
    """An empty name becomes `_c2`, and a name that is repeated `id2`, where 2 is the position, counted from 0."""
    counts = Counter(cell.lower() for cell in cells if cell)
    names = []
    for position, cell in enumerate(cells):
        if not cell:
            names.append(f"_c{position}")
        else:
            names.append(f"{cell}{position}" if counts[cell.lower()] > 1 else cell)
    return names
