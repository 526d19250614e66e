"""A Lakeflow project's source files, notebooks among them, and the settings that they are read with."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from medallion_quality.errors import DefinitionError

Language = Literal["sql", "python"]
SUFFIXES = (".sql", ".py", ".ipynb")
_DECLARES_IN_PYTHON = re.compile(
    r"""\bdlt\.(table|view|create_\w+|apply_changes\w*|append_flow|expect\w*|read\w*|\w+_view)\b
      | ^\s*from\s+(dlt|pyspark\.pipelines)\s+import\b | ^\s*import\s+(dlt\s+as|pyspark\.pipelines)\b
      | ^\s*from\s+pyspark\s+import\b.*\bpipelines\b | \bspark\.udf\.register\b""",
    re.MULTILINE | re.VERBOSE,
)
# Files that use our own API or dlt-hub's, and tests, may lie beside a pipeline.
_IS_OTHER = re.compile(
    r"\bmedallion_assets\b|\bdlt\.(pipeline|resource|source)\b|^\s*import\s+(pytest|unittest)\b", re.MULTILINE
)
_DECLARES_IN_SQL = re.compile(r"\b(STREAMING|LIVE)\s+TABLE\b|\bMATERIALIZED\s+VIEW\b|\bCREATE\s+FLOW\b", re.IGNORECASE)


@dataclass(frozen=True)
class Configuration:
    """A pipeline's keys and values. The `parameters` that its user gives win over those that it `sets` itself."""

    parameters: Mapping[str, str] = field(default_factory=dict)
    sets: Mapping[str, str] = field(default_factory=dict)

    @property
    def values(self) -> dict[str, str]:
        return {**self.sets, **self.parameters}

    @property
    def spark_settings(self) -> dict[str, str]:
        """Those that Spark knows. Databricks' own concern how it works, and not what a query gives."""
        return {key: value for key, value in self.values.items() if key.startswith("spark.sql.")}

    def with_value(self, key: str, value: str) -> "Configuration":
        is_flag = key.startswith("spark.") and value.lower() in ("true", "false")
        return replace(self, sets={**self.sets, key: value.lower() if is_flag else value})


@dataclass(frozen=True)
class Sources:
    """The `files` of one pipeline. Its relative paths start at `base`, and its own modules are found in `roots`.

    Its tables are in `schema` unless they name another.
    """

    files: Sequence[Path]
    base: Path
    roots: Sequence[Path]
    schema: str
    configuration: Configuration


@dataclass(frozen=True)
class Script:
    """The code of one file in one language. A notebook's lines are counted through its code cells."""

    file: Path
    language: Language
    text: str


def declares(python: str) -> bool:
    """Whether some Python code is plainly a part of a Lakeflow pipeline."""
    return _DECLARES_IN_PYTHON.search(python) is not None and not is_other_code(python)


def is_other_code(python: str) -> bool:
    return _IS_OTHER.search(python) is not None


def files_in(path: Path, suffixes: Sequence[str]) -> list[Path]:
    """The file itself, or those in the folder and under it. Hidden folders and Python environments are passed over."""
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
        raise DefinitionError(f"{file.name} is not a .py, .sql or .ipynb file, nor a bundle's databricks.yml.")


def _of_notebook(file: Path, text: str) -> Iterator[Script]:
    """Cells in another language than the notebook's are for trying things out, unless they declare something."""
    try:
        notebook = json.loads(text)
        cells = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
        own = _language(notebook.get("metadata", {}))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DefinitionError(f"{file.name} is not a Jupyter notebook.") from None
    sql, python = [], []
    for cell in cells:
        magic = re.match(r"\s*%(\w+)", cell)
        language = magic[1] if magic and magic[1] != "pip" else own
        code = re.sub(r"^\s*%(sql|python)\b", lambda written: "\n" * written[0].count("\n"), cell)
        blank = "\n" * cell.count("\n")
        is_sql = (
            language == "sql" and (own == "sql" or _DECLARES_IN_SQL.search(code)) and not (magic and magic[1] == "pip")
        )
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
    return re.sub(r"(?m)^(%pip|%load_ext|%autoreload|%restart_python|!pip)\b.*$", "", code)
