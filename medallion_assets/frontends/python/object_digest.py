"""A digest of a Python function with all that pickling it would take along: its code, globals and closure.

A query's plan shows that it calls a UDF, but not what the UDF does. This digest stands for that part. It follows
Python's pickle protocol, so it needs no knowledge of any class, and what cannot be pickled makes it unknown.
Line numbers, file names and docstrings are left out. A library's modules and classes count only by their names.
"""

import dis
import functools
import hashlib
import importlib.util
import sys
import threading
import types
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyspark import cloudpickle

from medallion_assets.frontends.python.code_fingerprint import StandIns
from medallion_assets.frontends.python.source_files import module_file
from medallion_assets.frontends.python.stored_names import stored_name
from medallion_assets.model.source_location import SourceLocation, is_library
from medallion_assets.model.tables import Flow, Table, View

_SCALARS = (type(None), type(...), bool, int, float, complex, str, bytes)
# Source locations, locks and caches, which decide no result.
_WITHOUT_CONTENT = (SourceLocation, type(threading.Lock()), type(threading.RLock()), weakref.WeakKeyDictionary)
# Where and how something was defined, as opposed to what it is.
_BOOKKEEPING = set(
    "__builtins__ __cached__ __dict__ __doc__ __file__ __firstlineno__ __loader__ __module__ __name__ __package__ "
    "__path__ __spec__ __warningregistry__ __weakref__ __slotnames__ _abc_impl".split()
)
# With these, code reaches objects that it does not name.
_REFLECTION = set("globals eval exec __import__ import_module modules __globals__ f_globals run_path".split())
# The flag of a class that was made while Python ran, and is not compiled in.
_HEAP_TYPE = 1 << 9


@dataclass(frozen=True)
class ObjectDigest:
    """`digest` is None if a part could not be read. `files` define the user's functions and modules that were met."""

    digest: str | None
    files: frozenset[Path]
    # Whether it has or makes a set, whose order differs from one process to the next.
    uses_sets: bool


def digest_of(value: object, home: str | None = None, stand_ins: StandIns | None = None) -> ObjectDigest:
    """`home` is a package that is the user's own even if it is installed like a library.

    `stand_ins` gives the parts to digest in place of an object that cannot be pickled, such as Lakeflow's `spark`.
    """
    walk = _Walk(home, stand_ins)
    walk.add(value)
    return ObjectDigest(walk.hash.hexdigest()[:16] if walk.is_complete else None, frozenset(walk.files), walk.uses_sets)


class _Walk:
    def __init__(self, home: str | None, stand_ins: StandIns | None) -> None:
        self.hash = hashlib.sha256()
        self.files: set[Path] = set()
        self.is_complete = True
        self.uses_sets = False
        self._home, self._stand_ins = home, stand_ins
        # By id: the order in which each object was met, and the object, so that its id is not used again.
        self._seen: dict[int, tuple[int, object]] = {}

    def add(self, root: object) -> None:
        unread = [root]
        while unread:
            value = unread.pop()
            if type(value) in _SCALARS:
                self.hash.update(f"{value!a};".encode())
            elif id(value) in self._seen:
                self.hash.update(f"<object {self._seen[id(value)][0]}>".encode())
            else:
                if type(value) not in (tuple, frozenset):  # Python shares equal constants as it sees fit.
                    self._seen[id(value)] = len(self._seen), value
                parts = self._parts_or_unknown(value)
                self.hash.update(f"<{type(value).__name__} of {len(parts)}>".encode())
                unread += reversed(parts)

    def _parts_or_unknown(self, value: object) -> Sequence[Any]:
        try:
            return self._parts(value)
        except Exception:  # Any class may refuse to be pickled, with any error.
            self.is_complete = False
            return []

    def _parts(self, value: Any) -> Sequence[Any]:
        kind = type(value)
        if self._stand_ins and (known := self._stand_ins(value)) is not None:
            return known
        if kind in (list, tuple):
            return list(value)
        if kind is dict:
            return list(value.items())
        if kind in (set, frozenset):
            self.uses_sets = True
            return sorted(value, key=repr)
        if kind in _WITHOUT_CONTENT:
            return []
        if kind is Table:
            return [flow.function for flow in value.flows]
        if kind in (View, Flow):
            return [value.flow if kind is View else value.function]
        if kind is types.CodeType:
            return self._of_code(value)
        if kind is types.FunctionType:
            return self._of_function(value)
        if issubclass(kind, types.ModuleType):
            return self._of_module(value)
        if issubclass(kind, type):
            return self._of_class(value)
        return _pickled_parts(value)

    def _of_code(self, code: types.CodeType) -> list[Any]:
        steps = _steps(code)
        if {"set", "frozenset"} & set(code.co_names) or any(name == "BUILD_SET" for name, _ in steps):
            self.uses_sets = True
        imports_users_code = any(name == "IMPORT_NAME" and not _is_installed(module) for name, module in steps)
        if imports_users_code or _REFLECTION & set(code.co_names):
            self.is_complete = False
        signature = (code.co_varnames, code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
        return [code.co_name, signature, code.co_exceptiontable, steps]

    def _of_function(self, function: types.FunctionType) -> list[Any]:
        code, attributes = function.__code__, vars(function)
        if "evalType" in attributes and "func" in attributes:  # PySpark's wrapper of a UDF, which holds its session.
            return [attributes.get(name) for name in ("func", "returnType", "evalType", "deterministic")]
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        held = [function.__defaults__, function.__kwdefaults__, closure, _content(attributes)]
        module = function.__globals__.get("__name__")
        if not self._is_users(module, code.co_filename):
            # A function that a library has made on the spot, as a decorator does, may hold the user's values.
            return [*stored_name(module, code.co_qualname), held if "<locals>" in code.co_qualname else None]
        self.files.add(Path(code.co_filename).absolute())
        return [code, held, function.__annotations__, list(self._globals_of(code, function.__globals__))]

    def _globals_of(self, code: types.CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
        """The globals that the code loads. Of `settings.LIMIT` that is the value, and not all of the module."""
        steps = _steps(code)
        for position, (name, argument) in enumerate(steps):
            if isinstance(argument, types.CodeType):
                yield from self._globals_of(argument, namespace)
            elif name in ("LOAD_GLOBAL", "LOAD_NAME") and argument in namespace:
                value = namespace[argument]
                for next_name, attribute in steps[position + 1 :]:
                    is_attribute = next_name in ("LOAD_ATTR", "LOAD_METHOD")
                    if not (is_attribute and self._is_users_module(value) and attribute in _content(vars(value))):
                        break
                    self._note_file_of(value)
                    value = vars(value)[attribute]
                yield value

    def _of_module(self, module: types.ModuleType) -> list[Any]:
        if not self._is_users_module(module):
            return [module.__name__]
        self._note_file_of(module)
        return [_content(vars(module))]

    def _of_class(self, kind: type) -> list[Any]:
        module = sys.modules.get(kind.__module__)
        is_importable = module is not None and _look_up(module, kind.__qualname__) is kind
        is_built_in = not kind.__flags__ & _HEAP_TYPE
        if is_built_in or (is_importable and not self._is_users_module(module)):
            return list(stored_name(kind.__module__, kind.__qualname__))
        if self._is_users_module(module):
            self._note_file_of(module)
        return [kind.__qualname__, type(kind), kind.__bases__, _content(vars(kind))]

    def _is_users_module(self, value: Any) -> bool:
        """A module without a file is the user's unless it is built into Python. It may be a namespace package."""
        if type(value) is not types.ModuleType:
            return False
        if file := module_file(value):
            return self._is_users(value.__name__, file)
        return value.__name__.partition(".")[0] not in sys.stdlib_module_names

    def _is_users(self, module: str | None, file: str) -> bool:
        return not is_library(file) or (module or "").partition(".")[0] == self._home

    def _note_file_of(self, module: object) -> None:
        if file := module_file(module):
            self.files.add(Path(file).absolute())


@functools.lru_cache(maxsize=4096)
def _steps(code: types.CodeType) -> tuple[tuple[str, Any], ...]:
    """Each instruction's name and argument. No instruction loads a function's docstring."""
    steps = []
    for step in dis.get_instructions(code):
        if step.opname not in ("NOP", "EXTENDED_ARG"):
            steps.append((step.opname, code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval))
    return tuple(steps)


def _pickled_parts(value: Any) -> list[Any]:
    """What pickle would store for an object: how to make it, its state and its items. For some, that is a name."""
    reduce = cloudpickle.Pickler.dispatch_table.get(type(value))
    reduced: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [type(value), reduced, _content(getattr(value, "__dict__", {}))]
    # The recipe and the state are followed by an iterator over its list items, and one over its dict items.
    recipe_and_state, iterators, state_setter = reduced[:3], reduced[3:5], reduced[5:]
    return [*recipe_and_state, *(list(items or ()) for items in iterators), *state_setter]


def _content(namespace: Any) -> dict[str, Any]:
    return {name: value for name, value in namespace.items() if name not in _BOOKKEEPING}


def _look_up(module: object, qualified_name: str) -> object:
    return functools.reduce(lambda owner, name: getattr(owner, name, None), qualified_name.split("."), module)


def _is_installed(module: str) -> bool:
    """Whether an import statement names the standard library or an installed one."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:
        return True
    spec = importlib.util.find_spec(top) if top else None
    return bool(spec and spec.origin and is_library(spec.origin))
