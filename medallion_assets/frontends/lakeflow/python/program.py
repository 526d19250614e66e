"""Runs a project's Python files, with our replacements for what Databricks supplies: `dlt`, `spark` and `dbutils`."""

import builtins
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.lakeflow.project.sources import Script, Sources, declares, is_other_code
from medallion_assets.frontends.lakeflow.python.api import Api
from medallion_assets.frontends.lakeflow.python.call import Call, calling
from medallion_assets.frontends.lakeflow.python.dbutils import Dbutils
from medallion_assets.frontends.lakeflow.python.lookups import Lookups
from medallion_assets.frontends.lakeflow.python.modules import Modules, Overlay
from medallion_assets.frontends.lakeflow.python.session import Builder, Session
from medallion_assets.frontends.lakeflow.python.symbolic import AnyDataFrame
from medallion_assets.model.source_location import SourceLocation, raised_at

# Matches `from <package> import <members>` and `import <module>`.
_IMPORT = re.compile(r"^\s*(?:from\s+([\w.]+)\s+import\s+\(?([\w, ]*)|import\s+([\w.]+))", re.MULTILINE)
# `from pyspark.sql.functions import *` gives these too on Databricks. PySpark 4.2 leaves them out of its `__all__`.
_OLDER_NAMES = (
    "approxCountDistinct bitwiseNOT countDistinct shiftLeft shiftRight shiftRightUnsigned sumDistinct toDegrees "
    "toRadians ArrayType Column DataType StringType StructType"
).split()


@dataclass
class Program:
    """The result of one run of the files.

    `api` has the declarations that they made. `top` has the settings and temporary views that their top-level
    statements left behind, and `errors` has what those statements raised.
    """

    api: Api
    session: Session
    top: Call
    # The folders in which the project's own modules are found.
    roots: Sequence[Path]
    # Each file that has run, including those that were imported.
    scripts: list[Script] = field(default_factory=list)
    errors: list[tuple[SourceLocation, Exception]] = field(default_factory=list)

    @property
    def texts(self) -> list[str]:
        return [script.text for script in self.scripts]


def run_files(
    scripts: Sequence[Script],
    sources: Sources,
    naming: Naming,
    paths: Paths,
    lookups: Lookups,
    engine: SparkSession | None,
) -> Program:
    """Run the scripts that declare tables, or that import a file that does. `engine` is None for a run without one.

    A script goes on after a statement that fails, so that all of a project's problems can be reported at once.
    """
    session = Session(naming, engine)
    lookup_numbers = itertools.count()
    top = Call(session, sources.configuration, lambda *asked: lookups.answer(next(lookup_numbers), *asked))
    program = Program(Api(session), session, top, sources.roots)
    modules = _modules(program, sources.roots, paths)
    with calling(program.top), modules.keeping_added_folders():
        for script in scripts:
            if is_other_code(script.text) or not _leads_to_tables(script.file, script.text, modules, set()):
                continue
            _run_script(script, modules, program)
    program.scripts = modules.scripts
    return program


def _run_script(script: Script, modules: Modules, program: Program) -> None:
    """Run each top-level statement of a script, and add any errors to the program's."""
    program.top.catalog = None  # USE CATALOG holds for the rest of one file.
    try:
        for line, run in modules.steps(script):
            try:
                run()
            except Exception as error:
                program.errors.append((raised_at(error) or SourceLocation(script.file, line), error))
    except SyntaxError as error:
        program.errors.append((SourceLocation(script.file, error.lineno or 1), error))


def _leads_to_tables(file: Path, text: str, modules: Modules, seen: set[Path]) -> bool:
    """Whether a file declares tables, or imports a file that does, directly or not. Nothing is run to find out."""
    if declares(text):
        return True
    for other in set(_imported_files(file, text, modules)) - seen:
        seen.add(other)
        if _leads_to_tables(other, other.read_text(encoding="utf-8-sig", errors="replace"), modules, seen):
            return True
    return False


def _imported_files(file: Path, text: str, modules: Modules) -> Iterator[Path]:
    """Yield the project's own files that the import statements in `text` may refer to."""
    for package, members, module in _IMPORT.findall(text):
        parts = (package or module).strip(".").split(".")
        root = file.parent if package.startswith(".") else modules.root_of(parts[0], file)
        if root is None:
            continue
        # In `from a import b`, the name `b` may be a module too.
        submodules = [[*parts, member] for member in re.findall(r"\w+", members)]
        for names in [parts, *submodules]:
            stem = Path(root, *names)
            yield from (each for each in (Path(f"{stem}.py"), stem / "__init__.py") if each.is_file())


def _modules(program: Program, roots: Sequence[Path], paths: Paths) -> Modules:
    """Set up the modules and the globals that the project's files get in place of Databricks' own."""

    def opener(folder: Path, file: Any, *args: Any, **kwargs: Any) -> Any:
        """A relative path starts beside the file that opens it, as on Databricks."""
        if isinstance(file, str | Path):
            resolved = paths.resolve(str(file))
            file = (folder if resolved == str(file) else paths.base) / resolved
        return builtins.open(file, *args, **kwargs)

    names = {"spark": program.session, "dbutils": Dbutils(paths), "display": lambda *_, **__: None}
    functions = Overlay(
        "pyspark.sql.functions",
        input_file_name=lambda: F.col("_metadata.file_path"),
        DataFrame=AnyDataFrame,
        __all__=[*vars(F)["__all__"], *_OLDER_NAMES, "DataFrame"],
    )
    sql = Overlay("pyspark.sql", functions=functions, SparkSession=Builder(), DataFrame=AnyDataFrame)
    runtime = SimpleNamespace(**names)
    supplied = {
        "dlt": program.api,
        "pyspark": Overlay("pyspark", pipelines=program.api, sql=sql),
        "pyspark.pipelines": program.api,
        "pyspark.sql": sql,
        "pyspark.sql.dataframe": Overlay("pyspark.sql.dataframe", DataFrame=AnyDataFrame),
        "pyspark.sql.functions": functions,
        "pyspark.sql.session": Overlay("pyspark.sql.session", SparkSession=Builder()),
        "databricks.sdk.runtime": runtime,
    }
    return Modules(roots, supplied, names, opener, paths)
