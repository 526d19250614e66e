"""Runs a project's Python files as modules that have their own `import` and `open`.

That import gives our replacements for the modules that Databricks supplies, such as `dlt`, and it finds the project's
own modules. The rest of the process is not affected. So dlt-hub's `dlt` and the real `pyspark.pipelines` stay as they
are, and two projects may each have a module named `utilities`.
"""

import __future__

import ast
import builtins
import contextlib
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

from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.lakeflow.project.sources import Script, scripts_of
from medallion_assets.frontends.lakeflow.python.call import DriverOnly
from medallion_quality.errors import DefinitionError

_run_numbers = itertools.count()
_REFUSED = {"mlflow": "Models are not supported: they are in Databricks' registry."}


class Overlay(ModuleType):
    """A library's module with some of its names replaced. When a UDF is pickled, it gets the real module instead."""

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
    """The modules of one run of a project's files, and the finder and loader that Python imports them with.

    `roots` are the folders in which the project's own modules are found. `supplied` has the modules that we replace, by
    their full names. `names` are the globals that every file starts with, such as `spark`. `opener` replaces `open`,
    and takes the folder of the calling file as its first argument. `paths` maps the folders that files add to
    `sys.path`.
    """

    def __init__(
        self,
        roots: Sequence[Path],
        supplied: Mapping[str, Any],
        names: Mapping[str, Any],
        opener: Callable[..., Any],
        paths: Paths,
    ) -> None:
        self._roots = roots
        self._supplied = supplied
        self._names = names
        self._opener = opener
        self._paths = paths
        # The project's modules are in `sys.modules` under this package, which no other run uses.
        self._prefix = f"_lakeflow_{next(_run_numbers)}"
        self._packages: dict[Path, str] = {}
        self._by_file: dict[Path, ModuleType] = {}
        self.scripts: list[Script] = []
        self._initial_sys_path = set(sys.path)
        # The folders that the files' top-level statements have added to `sys.path`.
        self._added_folders: list[Path] = []
        self._create_package(self._prefix, [])

    @contextlib.contextmanager
    def keeping_added_folders(self) -> Iterator[None]:
        """Keep the folders that this block adds to `sys.path` for these modules, and take them off `sys.path` again.

        Otherwise the next pipeline would import this pipeline's modules in place of its own of the same names.
        """
        try:
            yield
        finally:
            added = self._added_to_sys_path()
            self._added_folders += added.values()
            sys.path[:] = [each for each in sys.path if each not in added]

    def _added_to_sys_path(self) -> dict[str, Path]:
        """The folder here for each new entry of `sys.path`, which may name a folder in the workspace."""
        folders = {}
        for entry in (each for each in sys.path if each not in self._initial_sys_path):
            # Like Python, pass over a folder that is not here.
            with contextlib.suppress(DefinitionError):
                mapped = self._paths.resolve(str(entry))
                folders[entry] = Path(entry).absolute() if mapped == str(entry) else self._paths.base / mapped
        return {entry: folder for entry, folder in folders.items() if folder.is_dir()}

    def steps(self, script: Script) -> Iterator[tuple[int, Callable[[], None]]]:
        """Yield the line number of each top-level statement of a script, and a function that runs the statement.

        Yields nothing if the script has run already because another file imported it.
        """
        if script.file in self._by_file:
            return
        root = next((root for root in self._roots if script.file.is_relative_to(root)), script.file.parent)
        folders = script.file.parent.relative_to(root).parts
        package = ".".join([self._package_of(root), *folders])
        module = ModuleType(f"{self._prefix}.file_{len(self._by_file)}")
        module.__package__ = package
        sys.modules[module.__name__] = module
        tree = self._prepare(module, script)
        flags = 0
        for statement in tree.body:
            if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
                flags |= __future__.annotations.compiler_flag
            code = compile(ast.Module([statement], []), str(script.file), "exec", flags, dont_inherit=True)
            yield statement.lineno, partial(exec, code, vars(module))

    def root_of(self, name: str, importer: Path) -> Path | None:
        """Return the folder that has the project's own top-level module `name`, or None if there is no such module.

        The search starts beside the importing file, and includes folders that the project has added to `sys.path`.
        """
        if name in sys.stdlib_module_names:
            return None
        roots = [
            importer.parent,
            *self._roots,
            *self._added_folders,
            *self._added_to_sys_path().values(),
        ]
        for root in roots:
            if (root / name / "__init__.py").is_file() or (root / f"{name}.py").is_file():
                is_importer_itself = root / f"{name}.py" == importer
                return None if is_importer_itself else root
        # A folder without an __init__.py is a package too, unless an installed library has the same name.
        folders = [root for root in roots if (root / name).is_dir()]
        if not folders:
            return None
        installed = importlib.util.find_spec(name)
        return None if installed and installed.origin else folders[0]

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if not name.startswith(f"{self._prefix}."):
            return None
        importlib.invalidate_caches()
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin and spec.origin.endswith(".py"):
            spec.loader = self
        return spec

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType | None:
        """Return the existing module if its file has run already, so that no file runs twice."""
        return self._by_file.get(Path(spec.origin or ""))

    def exec_module(self, module: ModuleType) -> None:
        file = Path(module.__file__ or "")
        if file not in self._by_file:
            (script,) = scripts_of(file)
            exec(compile(self._prepare(module, script), str(file), "exec", dont_inherit=True), vars(module))

    def _prepare(self, module: ModuleType, script: Script) -> ast.Module:
        """Give a module its globals, record that its script has run, and return the script's syntax tree."""
        file = script.file
        self._by_file[file] = module
        self.scripts.append(script)
        own_builtins = {"__import__": partial(self._import, file), "open": partial(self._opener, file.parent)}
        vars(module).update(self._names, __file__=str(file), __builtins__=vars(builtins) | own_builtins)
        # `inspect` reads a function's source from this cache. A notebook's file has JSON, and not the code.
        linecache.cache[str(file)] = (len(script.text), None, script.text.splitlines(keepends=True), str(file))
        return ast.parse(script.text, str(file))

    def _import(
        self, importer: Path, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        """The `__import__` of the file `importer`.

        As with Python's own, `import a.b` gets the package `a`, and `from a.b import c`, which has a `fromlist`, gets
        `a.b`.
        """
        top = name.partition(".")[0]
        root = None
        if level == 0:  # An absolute import. A relative one can only mean the project's own modules.
            if top in _REFUSED:
                raise DefinitionError(f"{top} cannot be imported. {_REFUSED[top]}")
            if name in self._supplied:
                return self._supplied[name if fromlist else top]
            if top not in self._supplied:
                root = self.root_of(top, importer)
            if root is None:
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
        """Return the name of the package that holds the modules in the folder `root`."""
        if root not in self._packages:
            self._packages[root] = self._create_package(f"{self._prefix}.root_{len(self._packages)}", [str(root)])
        return self._packages[root]

    def _create_package(self, name: str, path: list[str]) -> str:
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = path
        sys.modules[name] = importlib.util.module_from_spec(spec)
        return name
