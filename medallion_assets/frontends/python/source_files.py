"""The user's Python source files that a table reaches, and a digest of their code.

The digest covers every statement of every such file, so no edit is missed, however its effect gets to the table.
Only comments, docstrings and layout are left out.
"""

import ast
import functools
import inspect
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from medallion_assets.frontends.python.side_effects import may_change_a_library
from medallion_assets.model.fingerprint import Code, Fingerprint
from medallion_assets.model.source_location import is_library

_MAY_HAVE_A_DOCSTRING = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class _Import:
    """A module that a file may import. `level` is the number of dots before a relative name."""

    parts: tuple[str, ...]
    level: int = 0


@dataclass(frozen=True)
class _ParsedFile:
    """What we need to know about one source file: the digest of its code, and what it imports."""

    digest: str
    imports: frozenset[_Import] = frozenset()
    # Whether the file may work out the name of a module as it runs, as with `importlib.import_module`.
    imports_by_name: bool = False
    changes_libraries: bool = False


@dataclass(frozen=True)
class SourceFiles:
    """A digest of some source files, and whether one of them may change what a library does."""

    digest: str
    changes_libraries: bool


def calling_files() -> tuple[Path, ...]:
    """Return the user's files on the call stack. Any of them may have passed a value to the table being declared."""
    names = []
    frame = inspect.currentframe()
    while frame:
        names.append(frame.f_code.co_filename)
        frame = frame.f_back
    return tuple(Path(name).absolute() for name in names if name.endswith(".py") and not is_library(name))


def source_files(
    files: Iterable[Path], texts: Mapping[Path, str] | None = None, import_roots: Sequence[Path] = ()
) -> SourceFiles:
    """Return a digest of these files, and of the user's files that they import, directly or not.

    `texts` has the code of files that are not to be read from disk, such as notebooks. `import_roots` are folders in
    which modules are found although they are not on `sys.path`. Moving the project does not change the digest.
    """
    texts = texts or {}
    found: dict[Path, _ParsedFile] = {}
    unread = [*files, *texts]
    while unread:
        file = unread.pop()
        if file in found:
            continue
        parsed = _parse(texts[file] if file in texts else _read(file))
        found[file] = parsed
        unread += _imported_files(parsed.imports, file, tuple(import_roots))
        if parsed.imports_by_name:
            unread += _loaded_from(file.parent)
    digests = sorted({f"{file.name} {parsed.digest}" for file, parsed in found.items()})
    return SourceFiles(Fingerprint.of(*digests).digest, any(parsed.changes_libraries for parsed in found.values()))


def code_of(sources: Sequence[SourceFiles], objects: str | None, uses_sets: bool) -> Code:
    """Combine the two digests of a query's code: that of its source files, and that of its Python `objects`.

    The digest of the objects does not look inside libraries. So if a source file may have modified a library, the
    digest of the source is mixed into it, and any edit of the source then changes both.
    """
    source = Fingerprint.of(*(each.digest for each in sources)).digest
    if objects and any(each.changes_libraries for each in sources):
        objects = Fingerprint.of(objects, source).digest
    return Code(source, objects, uses_sets)


def module_file(module: object) -> str | None:
    """Return a module's file, if it has one. This avoids `getattr`, which would make a lazy module load itself."""
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return file if isinstance(file, str) else None


def _read(file: Path) -> str:
    """Return a file's text, or "" if it cannot be read. Code that was typed into a console has no file, for example."""
    try:
        return decode_source(file.read_bytes())
    except (OSError, SyntaxError, UnicodeDecodeError):
        return ""


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> _ParsedFile:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python showed any syntax warnings when it ran the file.
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return _ParsedFile(Fingerprint.of(text).digest)
    imports: set[_Import] = set()
    for node in ast.walk(tree):
        if isinstance(node, _MAY_HAVE_A_DOCSTRING) and ast.get_docstring(node) is not None:
            del node.body[0]
        elif isinstance(node, ast.Import):
            imports |= {_Import(tuple(alias.name.split("."))) for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            imports |= {_Import((*package, alias.name), node.level) for alias in node.names}
    try:
        code = ast.unparse(tree)
    except RecursionError:  # A chain of several hundred method calls.
        code = text
    imports_by_name = "import_module" in code or "__import__" in code
    return _ParsedFile(Fingerprint.of(code).digest, frozenset(imports), imports_by_name, may_change_a_library(tree))


@functools.lru_cache(maxsize=4096)
def _imported_files(imports: frozenset[_Import], importer: Path, roots: tuple[Path, ...]) -> frozenset[Path]:
    """Return the user's files behind a file's imports. This is cached because most tables reach the same files."""
    return frozenset(file for imported in imports for file in _files_of(imported, importer, roots))


def _files_of(imported: _Import, importer: Path, roots: Sequence[Path]) -> Iterator[Path]:
    """Yield the user's files that an import may run, without importing anything.

    For `import a.b` those are a/__init__.py and a/b.py.
    """
    if imported.level:
        package = importer.parents[min(imported.level, len(importer.parents)) - 1]
        folders = [package]
        yield from filter(Path.is_file, [package / "__init__.py"])
    elif imported.parts[0] in sys.stdlib_module_names:
        return
    else:
        folders = [importer.parent, *roots, *_python_roots(imported.parts[0])]
    for folder in dict.fromkeys(folders):
        for part in imported.parts:
            folder = folder / part
            candidates = [folder.parent / f"{part}.py", folder / "__init__.py"]
            yield from (file for file in candidates if file.is_file() and _is_users(file, importer))
            if not folder.is_dir():
                break


def _python_roots(name: str) -> list[Path]:
    """Return the folder that a top-level module was loaded from, or all of `sys.path` if it is not loaded yet."""
    loaded = module_file(sys.modules.get(name))
    if loaded is None:
        return [Path(entry).absolute() for entry in sys.path]
    file = Path(loaded)
    return [file.parent.parent if file.name == "__init__.py" else file.parent]


def _is_users(file: Path, importer: Path) -> bool:
    """Whether an imported file is the user's own code.

    A pipeline may be installed in site-packages like a library. Files in the same package as `importer` then count too.
    """
    if not is_library(str(file)):
        return True
    packages = [folder for folder in importer.parents if folder.parent.name in ("site-packages", "dist-packages")]
    return any(file.is_relative_to(package) for package in packages)


def _loaded_from(folder: Path) -> list[Path]:
    """The user's modules that have been imported from this folder or from one below it."""
    files = filter(None, map(module_file, list(sys.modules.values())))
    return [Path(file) for file in files if file.startswith(f"{folder}/") and not is_library(file)]
