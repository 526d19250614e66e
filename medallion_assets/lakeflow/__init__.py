"""The Lakeflow SQL front end. sqlglot is imported only when it is used."""

import os
from collections.abc import Mapping

from medallion_assets.model.origin import caller
from medallion_assets.model.tables import Table, View


def load_sql(
    path: str | os.PathLike[str], *, schema: str = "default", parameters: Mapping[str, object] | None = None
) -> list[Table | View]:
    """The tables and views of a `.sql` file, or of a folder of them, to give to `ma.definitions`.

    `schema` is for names of one part, and `parameters` fill `${name}`.
    """
    from medallion_assets.lakeflow.loading import load

    return load(caller().folder / path, schema, {name: str(value) for name, value in (parameters or {}).items()})
