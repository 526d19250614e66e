"""From SQL files to the same table values that the decorators make."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast, get_args

from medallion_assets.lakeflow.file_metadata import resolve_file_metadata
from medallion_assets.lakeflow.naming import Naming
from medallion_assets.lakeflow.query import SqlQuery
from medallion_assets.lakeflow.read_files import files_input
from medallion_assets.lakeflow.references import find_references
from medallion_assets.lakeflow.statements import Dataset, FlowInto, parse
from medallion_assets.lakeflow.tokens import Tokens, fill, statements
from medallion_assets.model.builder import build_table, kind_of_flows
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.origin import Origin
from medallion_assets.model.tables import MAIN_FLOW, Flow, Input, Layer, Table, View, qualified
from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.versions import END, START


def load(path: Path, schema: str, parameters: Mapping[str, str]) -> list[Table | View]:
    """Paths in `read_files` start at the folder that was given, or at the one file's folder."""
    naming = Naming(schema)
    parsed = [parse(tokens, naming) for tokens in _statements(path, parameters)]
    datasets = [each for each in parsed if isinstance(each, Dataset)]
    streaming = {each.name for each in datasets if each.kind == "streaming"}
    flows: dict[str, list[FlowInto]] = defaultdict(list)
    for flow in (each for each in parsed if isinstance(each, FlowInto)):
        if flow.target not in streaming:
            flow.statement.fail(
                f"{flow.target} is not a STREAMING TABLE in these files. {nearest(flow.target, streaming)}".strip()
            )
        flows[flow.target].append(flow)
    if not datasets:
        raise DefinitionError(f"{path} defines no tables.")
    rescued = any(token.value.lower() == "_rescued_data" for each in parsed for token in each.statement.tokens)
    builder = _Builder(naming, path if path.is_dir() else path.parent, {each.name for each in datasets}, rescued)
    return [builder.build(dataset, flows[dataset.name]) for dataset in datasets]


def _statements(path: Path, parameters: Mapping[str, str]) -> Iterator[Tokens]:
    if not path.exists():
        raise DefinitionError(f"There is no {path}.")
    files = sorted(path.rglob("*.[sS][qQ][lL]")) if path.is_dir() else [path]
    for file in (file for file in files if not any(part.startswith(".") for part in file.relative_to(path).parts)):
        try:
            text = file.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise DefinitionError(f"{file.name} is not UTF-8 text. Save it as UTF-8.") from error
        yield from statements(fill(text, parameters, file), Origin(file, 1))


class _Builder:
    def __init__(self, naming: Naming, base: Path, defined: set[str], rescued: bool) -> None:
        self._naming, self._base, self._defined, self._rescued = naming, base, defined, rescued

    def build(self, dataset: Dataset, into: Sequence[FlowInto]) -> Table | View:
        statement, clauses, origin = dataset.statement, dataset.clauses, dataset.statement.origin
        if clauses.listed.checks:
            statement.unsupported("CHECK in a pipeline", "Write CONSTRAINT name EXPECT (…) ON VIOLATION FAIL UPDATE.")
        own = [FlowInto(None, dataset.name, dataset.query, statement)] if dataset.query else []
        flows = tuple(self._flow(dataset, each) for each in [*own, *into])
        if not flows:
            statement.fail(f"{dataset.name} has no query, and no flow fills it")
        if len(versions := {each.versions for each in [*own, *into]}) > 1:
            into[-1].statement.fail(f"all flows into {dataset.name} must be AUTO CDC with the same clauses, or none")
        listed = replace(
            clauses.listed, columns=[c for c in clauses.listed.columns if c.name.upper() not in (START, END)]
        )
        contract = listed.contract("fail", origin, by_name=bool(into))
        if dataset.kind == "view":
            if any(not column.nullable for column in listed.columns):
                statement.unsupported("NOT NULL on a view", "Write CONSTRAINT name EXPECT (… IS NOT NULL).")
            return View(dataset.name, flows[0], contract, listed.rules)
        try:
            return build_table(
                dataset.name,
                _layer(dataset, flows),
                origin,
                kind_of_flows(dataset.kind == "streaming", versions.pop()),
                {"description": clauses.comment, "properties": clauses.properties},
                flows=flows,
                contract=contract,
                rules=listed.rules,
                partition_by=clauses.partition_by,
            )
        except DefinitionError as error:
            statement.fail(str(error))

    def _flow(self, dataset: Dataset, flow: FlowInto) -> Flow:
        template = find_references(flow.query.sql, flow.query.origin, self._naming)
        files = [n for n, reference in enumerate(template.references) if reference.call]
        streams = any(reference.stream for reference in template.references)
        if dataset.kind == "streaming" and streams == flow.once:
            problem = (
                "runs ONCE, so it cannot read a STREAM"
                if flow.once
                else "reads no STREAM. Add one, or make it a MATERIALIZED VIEW"
            )
            flow.statement.fail(f"the query for {dataset.name} {problem}")
        if dataset.kind == "materialized" and streams:
            flow.statement.fail(f"{dataset.name} is recomputed, so it cannot read a STREAM. Make it a STREAMING TABLE")

        def bronze_name(path: str) -> str:
            # Each path keeps its own ledger, however the query is rearranged.
            parts = [dataset.name, flow.name, Fingerprint.of(path).digest[:6] if len(files) > 1 else None]
            name = "_".join(filter(None, parts))
            while f"{name}_files" in self._defined:
                name += "_raw"
            return qualified(f"{name}_files", "")

        inputs = [
            files_input(each.call, each.stream, dataset.name, bronze_name, self._base)
            if each.call
            else Input(each.name or "", each.stream)
            for each in template.references
        ]
        text = resolve_file_metadata(template) if files else template.text
        query = SqlQuery(text, template.origin, files, self._rescued)
        return Flow(flow.name or MAIN_FLOW, tuple(inputs), query, flow.statement.origin, flow.once)


def _layer(dataset: Dataset, flows: Sequence[Flow]) -> Layer:
    """What its author calls it, or else what it does."""
    schema, table = dataset.name.split(".")
    for word in (dataset.clauses.properties.get("quality", "").lower(), schema, *table.split("_")):
        if word in get_args(Layer):
            return cast(Layer, word)
    if any(not isinstance(each.source, str) for flow in flows for each in flow.inputs):
        return "bronze"
    return "silver" if dataset.kind == "streaming" else "gold"
