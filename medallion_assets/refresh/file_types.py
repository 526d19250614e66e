"""The types of `read_files` columns: inferred from the first delivery that has each, and kept from then on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow.compute as pc
from pyspark.sql import types as T

from medallion_assets.model.tables import FileTypes
from medallion_assets.refresh.state import state_of
from medallion_quality.contract import Column, Contract, unconverted
from medallion_quality.inference import plain_type
from medallion_quality.rules import Expectation, Rule
from medallion_resources.delta.files import StagedFile
from medallion_resources.delta.increments import BATCH
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.landing.names import PROVENANCE, clean_name

_DISTINCT_VALUES = 100_000


def infer(spec: FileTypes, bronze: Snapshot, known: dict[str, Any]) -> dict[str, Any]:
    """`known`, which holds types as JSON, with the columns that it lacks."""
    declared = {clean_name(name) for name in spec.declared.names}
    loads = state_of(bronze).loads
    new = [name for name in (loads.first_columns if spec.frozen else loads.columns) if name not in known]
    given = {name: kind for name in new if spec.infer and (kind := loads.given_types.get(name))}
    wanted = [name for name in new if spec.infer and not spec.only_declared and name not in {*declared, *given}]
    values = _first_values(bronze, wanted)
    return known | {name: given.get(name) or type_of(values.get(name, ()), spec).jsonValue() for name in new}


def type_of(values: Iterable[str], spec: FileTypes) -> T.DataType:
    kind = plain_type(values, nested=spec.json)
    return T.LongType() if spec.json and kind == T.IntegerType() else kind


def contract(spec: FileTypes, types: dict[str, Any], rule: Rule) -> Contract:
    """One rule covers all columns, because checks are declared before any file is seen."""
    inferred = [T.StructField.fromJson({"name": name, "type": kind}) for name, kind in types.items()]
    declared = {clean_name(field.name): field for field in spec.declared}
    fields = [] if spec.only_declared else [declared.pop(field.name, field) for field in inferred]
    columns = [Column(field.name, field.dataType, required=False) for field in [*fields, *declared.values()]]
    assert isinstance(rule, Expectation)
    condition = " AND ".join(f"{unconverted(n)} IS NULL" for n in range(len(columns))) or "TRUE"
    provenance = [Column(name, None) for name in PROVENANCE if name not in declared]
    return Contract((*columns, *provenance), (replace(rule, condition=condition),), trim=False)


def _first_values(bronze: Snapshot, names: Sequence[str]) -> dict[str, set[str]]:
    first: dict[str, int] = {}
    values: dict[str, set[str]] = {}
    files = [(low or 0, file) for file, low, _ in bronze.bounds(BATCH)] if names else []
    for lowest, data_file in sorted(files, key=lambda pair: pair[0]):
        if all(first.get(name, lowest) < lowest for name in names):
            break
        file = StagedFile.at(bronze.locate(data_file))
        stored = file.footer.schema.to_arrow_schema().names
        open_names = [name for name in names if name in stored and first.get(name, lowest) >= lowest]
        for batch in file.batches([BATCH, *open_names]) if open_names else ():
            for name in open_names:
                filled = batch.filter(pc.is_valid(batch[name]))
                earliest = pc.min(filled[BATCH]).as_py()
                if earliest is None or earliest > first.get(name, earliest):
                    continue
                if earliest != first.get(name):
                    first[name], values[name] = earliest, set()
                if len(values[name]) < _DISTINCT_VALUES:
                    values[name].update(filled[name].filter(pc.equal(filled[BATCH], earliest)).unique().to_pylist())
    return values
