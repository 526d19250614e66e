"""A Lakeflow project's source files, notebooks among them, and the settings that they are read with."""

import json
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from medallion_assets.frontends.lakeflow.project.trigger_interval import TRIGGER_INTERVAL
from medallion_assets.model.source_location import PipelineIdentity
from medallion_quality.errors import DefinitionError

Language = Literal["sql", "python"]
SUFFIXES = (".sql", ".py", ".ipynb")
# An archive of notebooks. In a folder it is usually a second copy of the code, so it is read only if there is no other.
ARCHIVE = ".dbc"
_DECLARES_IN_PYTHON = re.compile(
    r"""\bdlt\.(table|view|create_\w+|apply_changes\w*|append_flow|expect\w*|read\w*|\w+_view)\b
      | ^\s*from\s+(dlt|pyspark\.pipelines)\s+import\b | ^\s*import\s+(dlt\s+as|pyspark\.pipelines)\b
      | ^\s*from\s+pyspark\s+import\b.*\bpipelines\b | \bspark\.udf\.register\b""",
    re.MULTILINE | re.VERBOSE,
)
# Matches files that may lie beside a pipeline without being a part of it: tests, and users of our API or of dlt-hub's.
_IS_OTHER = re.compile(
    r"\bmedallion_assets\b|\bdlt\.(pipeline|resource|source)\b|^\s*import\s+(pytest|unittest)\b", re.MULTILINE
)
_DECLARES_IN_SQL = re.compile(r"\b(STREAMING|LIVE)\s+TABLE\b|\bMATERIALIZED\s+VIEW\b|\bCREATE\s+FLOW\b", re.IGNORECASE)


@dataclass(frozen=True)
class Configuration:
    """A pipeline's configuration, as `spark.conf.get` and `${name}` in SQL read it.

    `sets` has the values that the project sets itself, in its bundle or its code. `parameters` has those that were
    given by whoever runs it, which take precedence.
    """

    parameters: Mapping[str, str] = field(default_factory=dict)
    sets: Mapping[str, str] = field(default_factory=dict)
    # For each key of a bundle's configuration whose value is not known here: the error for code that reads it.
    unknown: Mapping[str, str] = field(default_factory=dict)

    @property
    def known(self) -> dict[str, str]:
        return {**self.sets, **self.parameters}

    @property
    def values(self) -> Mapping[str, str]:
        """All keys with their values. Reading an unknown value raises `DefinitionError`, even with a default."""
        return _Values(self.known, self.unknown)

    @property
    def spark_settings(self) -> dict[str, str]:
        """The `spark.sql.*` settings. Others, such as `spark.databricks.*`, are not passed to the engine."""
        return {key: self.values[key] for key in self.values if key.startswith("spark.sql.")}

    @property
    def trigger_interval(self) -> str | None:
        return self.known.get(TRIGGER_INTERVAL)

    def with_value(self, key: str, value: str) -> "Configuration":
        is_flag = key.startswith("spark.") and value.lower() in ("true", "false")
        return replace(self, sets={**self.sets, key: value.lower() if is_flag else value})

    def with_unknown(self, key: str, problem: str) -> "Configuration":
        return replace(self, unknown={**self.unknown, key: problem})


class _Values(Mapping[str, str]):
    def __init__(self, known: Mapping[str, str], unknown: Mapping[str, str]) -> None:
        self._known, self._unknown = known, unknown

    def __getitem__(self, key: str) -> str:
        if key in self._unknown and key not in self._known:
            raise DefinitionError(self._unknown[key])
        return self._known[key]

    def __iter__(self) -> Iterator[str]:
        return iter({**self._known, **self._unknown})

    def __len__(self) -> int:
        return len(list(iter(self)))


@dataclass(frozen=True)
class Sources:
    """The source `files` of one pipeline, and the settings that they are read with.

    Relative paths start at `base`. The pipeline's own Python modules are found in the folders `roots`. Its tables are
    in `schema` and `catalog` unless their names have others.
    """

    files: Sequence[Path]
    base: Path
    roots: Sequence[Path]
    schema: str
    configuration: Configuration
    catalog: str | None = None
    # The identity of the pipeline, if it is a bundle's.
    bundle: PipelineIdentity | None = None


@dataclass(frozen=True)
class Script:
    """The code of one file in one language. For a notebook, lines are numbered as if its code cells were one file."""

    file: Path
    language: Language
    text: str


def declares(python: str) -> bool:
    """Whether the text of some Python code shows that it is a part of a Lakeflow pipeline, as `@dlt.table` does."""
    return _DECLARES_IN_PYTHON.search(python) is not None and not is_other_code(python)


def is_other_code(python: str) -> bool:
    """Whether some Python code is a test, or uses our API or dlt-hub's. Such a file is not run as Lakeflow code."""
    return _IS_OTHER.search(python) is not None


def files_in(path: Path, suffixes: Sequence[str]) -> list[Path]:
    """Return `path` if it is a file, or else the files with these suffixes in the folder and its subfolders.

    Hidden files and folders, Python environments and Delta tables are skipped.
    """
    if not path.exists():
        raise DefinitionError(f"There is no {path}.")
    if not path.is_dir():
        return [path]
    files = []
    for child in sorted(path.iterdir()):
        if child.name.startswith(".") or (child / "pyvenv.cfg").exists() or (child / "_delta_log").exists():
            continue
        if child.is_dir() and not child.is_symlink():
            files += files_in(child, suffixes)
        elif child.is_file() and child.suffix.lower() in suffixes:
            files.append(child)
    return files


def scripts_of(file: Path) -> Iterator[Script]:
    """Yield the code of a source file. A notebook may give both a SQL script and a Python script."""
    if file.suffix.lower() == ARCHIVE:
        yield from _of_archive(file)
        return
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DefinitionError(f"{file.name} is not UTF-8 text. Save it as UTF-8.") from error
    if file.suffix.lower() == ".ipynb":
        yield from _of_notebook(file, text)
    elif file.suffix.lower() == ".py":
        yield Script(file, "python", _without_magics(text) if text.startswith("# Databricks notebook") else text)
    elif file.suffix.lower() == ".sql":
        yield Script(file, "sql", text)
    else:
        raise DefinitionError(f"{file.name} is not a .py, .sql, .ipynb or .dbc file, nor a bundle's databricks.yml.")


def _of_notebook(file: Path, text: str) -> Iterator[Script]:
    """Yield the scripts of a Jupyter notebook."""
    try:
        notebook = json.loads(text)
        cells = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
        notebook_language = _language(notebook.get("metadata", {}))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DefinitionError(f"{file.name} is not a Jupyter notebook.") from None
    yield from _of_cells(file, cells, notebook_language)


def _of_archive(file: Path) -> Iterator[Script]:
    """Yield the scripts of each notebook in a .dbc archive, which is a zip file with a JSON file for each.

    A notebook counts as a file beside the archive, with a name such as `etl.dbc:silver:orders`.
    """
    try:
        with zipfile.ZipFile(file) as archive:
            for entry in sorted(archive.namelist()):
                name, _, language = entry.rpartition(".")
                if language in ("python", "sql"):
                    commands = json.loads(archive.read(entry))["commands"]
                    cells = [each["command"] for each in sorted(commands, key=lambda each: each.get("position", 0))]
                    yield from _of_cells(file.with_name(f"{file.name}:{name.replace('/', ':')}"), cells, language)
    except (zipfile.BadZipFile, ValueError, KeyError, TypeError, AttributeError):
        raise DefinitionError(f"{file.name} is not an archive of Databricks notebooks.") from None


def _of_cells(file: Path, cells: Sequence[str], notebook_language: str) -> Iterator[Script]:
    """Yield the SQL cells of a notebook as one script, and its Python cells as another.

    In a Python notebook, a `%sql` cell is taken to be an experiment and is left out, unless it declares a table or a
    flow.
    """
    sql, python = [], []
    for cell in cells:
        magic = re.match(r"\s*%(\w+)", cell)
        is_pip = magic is not None and magic[1] == "pip"
        language = magic[1] if magic and not is_pip else notebook_language
        code = re.sub(r"^\s*%(sql|python)\b", lambda written: "\n" * written[0].count("\n"), cell)
        # Blank lines take the place of a cell that a script leaves out, so that line numbers stay right.
        blank = "\n" * cell.count("\n")
        is_sql = language == "sql" and not is_pip and (notebook_language == "sql" or _DECLARES_IN_SQL.search(code))
        sql.append(f";{code}" if is_sql else blank)
        python.append(_without_magics(code) if language == "python" else blank)
    if "".join(sql).strip():
        yield Script(file, "sql", "\n".join(sql))
    if "".join(python).strip():
        yield Script(file, "python", "\n".join(python))


def _language(metadata: Mapping[str, Any]) -> str:
    of_databricks = metadata.get("application/vnd.databricks.v1+notebook", {}).get("language")
    return str(of_databricks or metadata.get("language_info", {}).get("name") or "python").lower()


def _without_magics(code: str) -> str:
    """Blank out notebook commands such as `%pip install`, which are not Python."""
    return re.sub(r"(?m)^(%pip|%load_ext|%autoreload|%restart_python|!pip)\b.*$", "", code)
