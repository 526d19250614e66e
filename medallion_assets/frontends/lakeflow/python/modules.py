"""Running a project's Python files, each with an `import` of its own.

That import gives our stand-ins for what Databricks supplies, and finds the project's own modules. The rest of the
process sees neither, so dlt-hub and `pyspark.pipelines` stay as they are, and two projects may each have a `utilities`.
"""

import __future__

import ast
import builtins
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import itertools
import linecache
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from medallion_assets.frontends.lakeflow.project.sources import Script, scripts_of
from medallion_assets.frontends.lakeflow.python.call import DriverOnly
from medallion_quality.errors import DefinitionError

_numbers = itertools.count()
_REFUSED = {"mlflow": "Models are not supported: they are in Databricks' registry."}


class Overlay(ModuleType):
    """A library's module, with some of its names replaced. A UDF takes the module itself along."""

    def __init__(self, name: str, **replaced: Any) -> None:
        super().__init__(name)
        vars(self).update(replaced)

    def __getattr__(self, name: str) -> Any:
        module = importlib.import_module(self.__name__)
        if name == "__all__" and not hasattr(module, name):
            return [each for each in vars(module) if not each.startswith("_")]
        return getattr(module, name)

    def __reduce__(self) -> Any:
        return importlib.import_module, (self.__name__,)


class Modules(DriverOnly, importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """One run of a project's files. `supplied` are modules by their full names, and `names` each file's globals."""

    def __init__(
        self, roots: Sequence[Path], supplied: Mapping[str, Any], names: Mapping[str, Any], opener: Callable[..., Any]
    ) -> None:
        self._roots, self._supplied, self._names, self._opener = roots, supplied, names, opener
        self._prefix = f"_lakeflow_{next(_numbers)}"
        self._packages: dict[Path, str] = {}
        self._by_file: dict[Path, ModuleType] = {}
        self.scripts: list[Script] = []
        self._first_path = set(sys.path)
        self._package(self._prefix, [])

    def steps(self, script: Script) -> Iterator[tuple[int, Callable[[], None]]]:
        """Each statement's line, and what runs it. A file that has been imported has none left."""
        if script.file in self._by_file:
            return
        root = next((root for root in self._roots if script.file.is_relative_to(root)), script.file.parent)
        folders = script.file.parent.relative_to(root).parts
        package = ".".join([self._package_of(root), *folders])
        module = ModuleType(f"{self._prefix}.file_{len(self._by_file)}")
        module.__package__ = package
        sys.modules[module.__name__] = module
        tree, flags = self._prepare(module, script), 0
        for statement in tree.body:
            if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
                flags |= __future__.annotations.compiler_flag
            code = compile(ast.Module([statement], []), str(script.file), "exec", flags, dont_inherit=True)
            yield statement.lineno, partial(exec, code, vars(module))

    def root_of(self, name: str, importer: Path) -> Path | None:
        """The folder that has the project's own module of this name, if it has one."""
        if name in sys.stdlib_module_names:
            return None
        roots = [
            importer.parent,
            *self._roots,
            *(Path(each).absolute() for each in sys.path if each not in self._first_path),
        ]
        for root in roots:
            if (root / name / "__init__.py").is_file() or (root / f"{name}.py").is_file():
                return root if root / f"{name}.py" != importer else None
        folders = [root for root in roots if (root / name).is_dir()]
        installed = importlib.util.find_spec(name) if folders else None
        return folders[0] if folders and not (installed and installed.origin) else None

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if not name.startswith(f"{self._prefix}."):
            return None
        importlib.invalidate_caches()
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin and spec.origin.endswith(".py"):
            spec.loader = self
        return spec

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType | None:
        """A file that has run is not run again under another name."""
        return self._by_file.get(Path(spec.origin or ""))

    def exec_module(self, module: ModuleType) -> None:
        file = Path(module.__file__ or "")
        if file not in self._by_file:
            (script,) = scripts_of(file)
            exec(compile(self._prepare(module, script), str(file), "exec", dont_inherit=True), vars(module))

    def _prepare(self, module: ModuleType, script: Script) -> ast.Module:
        file = script.file
        self._by_file[file] = module
        self.scripts.append(script)
        own = {"__import__": partial(self._import, file), "open": partial(self._opener, file.parent)}
        vars(module).update(self._names, __file__=str(file), __builtins__=vars(builtins) | own)
        # A notebook's code is not its file's text, and a function's source is read from here.
        linecache.cache[str(file)] = (len(script.text), None, script.text.splitlines(keepends=True), str(file))
        return ast.parse(script.text, str(file))

    def _import(
        self, importer: Path, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        if level == 0 and top in _REFUSED:
            raise DefinitionError(f"{top} cannot be imported. {_REFUSED[top]}")
        if level == 0 and name in self._supplied:
            return self._supplied[name if fromlist else top]
        root = self.root_of(top, importer) if level == 0 and top not in self._supplied else None
        if level == 0 and root is None:
            module = builtins.__import__(name, globals, locals, fromlist)
            return module if fromlist else self._supplied.get(top, module)
        sys.meta_path.insert(0, self)
        try:
            if root is None:
                return builtins.__import__(name, globals, locals, fromlist, level)
            package = self._package_of(root)
            module = builtins.__import__(f"{package}.{name}", fromlist=fromlist or ["__name__"])
            return module if fromlist else sys.modules[f"{package}.{top}"]
        finally:
            sys.meta_path.remove(self)

    def _package_of(self, root: Path) -> str:
        if root not in self._packages:
            self._packages[root] = self._package(f"{self._prefix}.root_{len(self._packages)}", [str(root)])
        return self._packages[root]

    def _package(self, name: str, path: list[str]) -> str:
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = path
        sys.modules[name] = importlib.util.module_from_spec(spec)
        return name
