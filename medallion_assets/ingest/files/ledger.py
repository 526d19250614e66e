"""Recording loaded files in the ledger, which is the offset of a file source.

The ledger is part of the table's state, and has one *delivery* for each file that the table has loaded.
"""

import contextlib
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pyspark.errors import PySparkTypeError

from medallion_assets.catalog.layout.state_fields import Loads
from medallion_assets.ingest.files.plan import FilePlan, options_digest
from medallion_resources.pyspark_internals import from_arrow_type
from medallion_resources.sources.column_names import clean_name
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.ledger import Delivery
from medallion_resources.sources.files.loading import LoadedFile, PlannedFile
from medallion_resources.sources.source_ids import new_delivery_id


def next_loads(plan: FilePlan, settings: FileSettings, loaded: Sequence[LoadedFile], headers: dict[str, str]) -> Loads:
    """Return what the table has loaded once these files are committed. `headers` has the column of every header."""
    kept = plan.kept
    taken_ids = {each.id for each in (*kept.deliveries, *kept.withdrawn)} | {_kept_id(file.planned) for file in loaded}
    new = [_delivery(file, settings, taken_ids) for file in loaded]
    earlier_parts = [part for file in loaded for part in file.planned.earlier]
    older = plan.survey.updated([*kept.deliveries, *earlier_parts], new)

    with_columns = [file for file in loaded if file.columns]
    columns_by_file = [file.columns for file in with_columns]
    first_load = min((file.planned.loaded_at for file in with_columns), default=None)
    columns_of_first_load = [file.columns for file in with_columns if file.planned.loaded_at == first_load]
    from_folders = {clean_name(name) for file in with_columns for name, _ in file.file.folder_columns}
    return Loads(
        deliveries=sorted([*older, *new], key=lambda delivery: delivery.batch),
        withdrawn=plan.survey.updated(kept.withdrawn, new),
        replaced_by=plan.loads.replaced_by,
        loads_repeats=settings.on_repeat == "load",
        folder=plan.folder.location.address,
        path_prefix=plan.folder.prefix,
        last_batch=max([plan.loads.last_batch, *(delivery.batch for delivery in new)]),
        headers=headers,
        columns=list(dict.fromkeys(itertools.chain(kept.columns, *columns_by_file))),
        first_columns=kept.first_columns or list(dict.fromkeys(itertools.chain(*columns_of_first_load))),
        latest_columns=columns_by_file[-1] if columns_by_file else kept.latest_columns,
        given_types=_given_types(loaded) | kept.given_types,
        from_folders=sorted({*kept.from_folders, *from_folders}) if settings.spark else [],
        options_digest=options_digest(settings),
        existing_files=plan.existing_files,
        offset=kept.offset,  # Of a source that the table had before, and may get again.
    )


def content_read(digest: str, settings: FileSettings) -> str:
    """What a source reads of a file with this hash. Two tables may read different sheets or arrays of one file."""
    return " ".join([digest, *(str(part) for part in (settings.sheet, settings.records) if part is not None)])


def _kept_id(planned: PlannedFile) -> str:
    """The id of a file that was loaded before, as it is or before it grew. "" for a new file."""
    earlier_parts = [planned.arrival.continues] if planned.arrival.continues else planned.earlier
    return planned.delivery_id or (earlier_parts[-1].id if earlier_parts else "")


def _delivery(loaded: LoadedFile, settings: FileSettings, taken_ids: Collection[str]) -> Delivery:
    planned, file = loaded.planned, loaded.file
    content = content_read(planned.arrival.unpacked or loaded.digest, settings)
    return Delivery(
        batch=planned.batch,
        key=file.key,
        shown=file.shown,
        size=file.size,
        stamp=file.stamp,
        digest=loaded.digest,
        loaded_at=planned.loaded_at,
        last_row=loaded.last_row,
        rows_skipped=loaded.skipped,
        rows_malformed=loaded.all_malformed,
        unpacked=planned.arrival.unpacked,
        records=None if planned.arrival.continues else loaded.rows + loaded.malformed,
        id=_kept_id(planned) or new_delivery_id(content, file.key, taken_ids),
        first_size=planned.first_size,
    )


def _given_types(loaded: Sequence[LoadedFile]) -> dict[str, Any]:
    """Return the type that the first file with each column gave it. `read_files` uses these."""
    return spark_types({name: file.kinds.get(name) for file in reversed(loaded) for name in file.columns})


def spark_types(arrow_types: Mapping[str, Any]) -> dict[str, Any]:
    """Return the Spark type, as JSON, for the Arrow type of each column.

    The type is None if the format has no types, or Spark has no such type. It is then inferred from the text.
    """
    types = dict.fromkeys(arrow_types)
    for name, arrow_type in arrow_types.items():
        if arrow_type is not None:
            with contextlib.suppress(PySparkTypeError):
                types[name] = from_arrow_type(arrow_type).jsonValue()
    return types
