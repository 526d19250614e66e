"""The Lakeflow SQL front end. sqlglot is imported only when it is used."""

import os
from collections.abc import Mapping

from medallion_assets.lakeflow.sources import Configuration, Sources, files_in
from medallion_assets.model.origin import caller
from medallion_assets.model.tables import Table, View


def load_sql(
    path: str | os.PathLike[str], *, schema: str = "default", parameters: Mapping[str, object] | None = None
) -> list[Table | View]:
    """The tables and views of a `.sql` file, or of a folder of them, to give to `ma.definitions`.

    `schema` is for names of one part, and `parameters` fill `${name}`.
    """
    from medallion_assets.lakeflow.loading import load

    given = caller().folder / path
    base = given if given.is_dir() else given.parent
    return load(Sources(files_in(given, [".sql"]), base, [], schema, Configuration(_as_text(parameters))), {})


def _as_text(parameters: Mapping[str, object] | None) -> dict[str, str]:
    return {name: str(value) for name, value in (parameters or {}).items()}
