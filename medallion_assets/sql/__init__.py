"""Lakeflow SQL pipelines, and the statements of `medallion sql`. sqlglot is imported only when they are used."""

import os
from collections.abc import Mapping

from medallion_assets.origin import caller
from medallion_assets.tables import Table, View


def load_sql(
    path: str | os.PathLike[str], *, schema: str = "default", parameters: Mapping[str, object] | None = None
) -> list[Table | View]:
    """The tables and views of a `.sql` file, or of a folder of them, to give to `ma.definitions`.

    `schema` is for names of one part, and `parameters` fill `${name}`.
    """
    from medallion_assets.sql.loading import load

    return load(caller().folder / path, schema, {name: str(value) for name, value in (parameters or {}).items()})
