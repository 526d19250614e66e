"""A project's Python files, run with what Databricks would supply."""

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

_IMPORT = re.compile(r"^\s*(?:from\s+([\w.]+)\s+import\s+\(?([\w, ]*)|import\s+([\w.]+))", re.MULTILINE)


@dataclass
class Program:
    """One run of the files. `top` is how their own statements left things, and `errors` are those that they raised."""

    api: Api
    session: Session
    top: Call
    # The folders in which the project's own modules are found, and each file that has run.
    roots: Sequence[Path]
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
    """Those files are run that declare something, or import what does. One goes on after a statement that fails."""
    session = Session(naming, engine)
    numbers = itertools.count()
    top = Call(session, sources.configuration, lambda *asked: lookups.answer(next(numbers), *asked))
    program = Program(Api(session), session, top, sources.roots)
    modules = _modules(program, sources.roots, paths)
    with calling(program.top):
        for script in scripts:
            if is_other_code(script.text) or not _leads_to_tables(script.file, script.text, modules, set()):
                continue
            try:
                for line, run in modules.steps(script):
                    try:
                        run()
                    except Exception as error:
                        program.errors.append((raised_at(error) or SourceLocation(script.file, line), error))
            except SyntaxError as error:
                program.errors.append((SourceLocation(script.file, error.lineno or 1), error))
    program.scripts = modules.scripts
    return program


def _leads_to_tables(file: Path, text: str, modules: Modules, seen: set[Path]) -> bool:
    if declares(text):
        return True
    for other in set(_imported_files(file, text, modules)) - seen:
        seen.add(other)
        if _leads_to_tables(other, other.read_text(encoding="utf-8-sig", errors="replace"), modules, seen):
            return True
    return False


def _imported_files(file: Path, text: str, modules: Modules) -> Iterator[Path]:
    """The project's own files that a text's imports may mean."""
    for package, members, plain in _IMPORT.findall(text):
        parts = (package or plain).strip(".").split(".")
        root = file.parent if package.startswith(".") else modules.root_of(parts[0], file)
        for names in [parts, *([*parts, member] for member in re.findall(r"\w+", members))] if root else []:
            stem = Path(str(root), *names)
            yield from (each for each in (Path(f"{stem}.py"), stem / "__init__.py") if each.is_file())


def _modules(program: Program, roots: Sequence[Path], paths: Paths) -> Modules:
    def opener(folder: Path, file: Any, *args: Any, **kwargs: Any) -> Any:
        """A relative path starts beside the file that opens it, as on Databricks."""
        if isinstance(file, str | Path):
            resolved = paths.resolve(str(file))
            file = (folder if resolved == str(file) else paths.base) / resolved
        return builtins.open(file, *args, **kwargs)

    names = {"spark": program.session, "dbutils": Dbutils(paths), "display": lambda *_, **__: None}
    functions = Overlay("pyspark.sql.functions", input_file_name=lambda: F.col("_metadata.file_path"))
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
    return Modules(roots, supplied, names, opener)
