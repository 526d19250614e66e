"""Renamed columns: checking what `renamed_from=` declares, and putting the new names into SQL expressions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from medallion_quality.contracts.contract import Contract
from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver
from medallion_quality.spelling import identifier


def require_unambiguous(earlier_names: Mapping[str, Sequence[str]], columns: Sequence[str]) -> None:
    """Raise `DefinitionError` unless each of the `earlier_names` of a column can mean only that column.

    A declaration may stay in the code for good. If an earlier name were in use among the `columns` again, as in a swap,
    a stored table could not show whether the rename is still to be made.
    """
    owners = {name.lower(): name for name in (*columns, *earlier_names)}
    for column, names in earlier_names.items():
        for name in names:
            owner = owners.setdefault(name.lower(), column)
            if owner.lower() == column.lower():
                continue
            if owner.lower() != name.lower():
                raise DefinitionError(f"The columns {owner!r} and {column!r} are both renamed from {name!r}. Keep one.")
            raise DefinitionError(
                f"The column {column!r} is renamed from {name!r}, and the table also has a column {owner!r}. Rename "
                f"first and run the pipeline. Then remove that declaration, and use {name!r} again. "
                "To swap two names, go by way of a third."
            )


def with_earlier_names(contract: Contract, earlier_names: Mapping[str, Sequence[str]]) -> Contract:
    """The contract, with these `earlier_names` added to the `renamed_from` of its columns."""
    by_lower_case = {column.lower(): names for column, names in earlier_names.items()}
    columns = []
    for column in contract.columns:
        names = (*column.options.renamed_from, *by_lower_case.get(column.name.lower(), ()))
        columns.append(replace(column, options=replace(column.options, renamed_from=names)))
    return replace(contract, columns=tuple(columns))


def with_both_headers(contract: Contract, input_columns: Sequence[str], resolver: Resolver) -> Contract:
    """The contract, in which a renamed column reads all of its names if the query's input has the new name too.

    A supplier has then changed the header, and each row has its value under one of the names. If only the query gives
    the new name, then the query has decided on the value, and a NULL stays NULL.
    """
    columns = []
    for column in contract.columns:
        options = column.options
        if options.renamed_from and not options.source and resolver.find_source(column.name, input_columns):
            column = replace(column, options=replace(options, source=(column.name, *options.renamed_from)))
        columns.append(column)
    return replace(contract, columns=tuple(columns))


def renamed_in_sql(sql: str, renamed: Mapping[str, str], dialect: str = "spark", always_quote: bool = False) -> str:
    """The SQL expression with the new name of each `renamed` column. All else stays as it was written.

    Text that cannot be parsed is returned as it is.
    """
    import sqlglot  # Not at the top, so that a pipeline without SQL does not wait for its import.

    try:
        tree = sqlglot.parse_one(sql, read=dialect)
    except sqlglot.errors.SqlglotError:
        return sql
    new_names = {old.lower(): new for old, new in renamed.items()}
    # In `address.town`, the first part is the column.
    mentions = [column.parts[0] for column in tree.find_all(sqlglot.exp.Column)]
    mentions = [each for each in mentions if each.name.lower() in new_names and "start" in each.meta]
    for mention in sorted(mentions, key=lambda each: -each.meta["start"]):
        name = new_names[mention.name.lower()]
        if always_quote or mention.args.get("quoted") or not name.isidentifier():
            name = identifier(name) if dialect == "spark" else sqlglot.exp.to_identifier(name, True).sql(dialect)
        sql = sql[: mention.meta["start"]] + name + sql[mention.meta["end"] + 1 :]
    return sql
