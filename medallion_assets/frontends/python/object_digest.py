"""A digest of a Python function and of all that pickling it would take along: its code, its globals and its closure.

After an edit, a table's old and new query plans are compared to see whether it still computes the same. A plan shows
that a UDF is called, but not what the UDF does. This digest covers that part.

It follows Python's pickle protocol, so it works for objects of any class. If an object cannot be pickled, the digest is
unknown. Line numbers, file names and docstrings are left out, and a library's modules and classes count only by name.
"""

import dis
import functools
import hashlib
import importlib.util
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from medallion_assets.frontends.python.code_fingerprint import StandIns
from medallion_assets.frontends.python.source_files import module_file
from medallion_assets.frontends.python.stored_names import stored_name
from medallion_assets.model.source_location import SourceLocation, is_library
from medallion_assets.model.tables import Flow, Table, View
from medallion_quality.pyspark_internals import pickle_reducer

_SCALARS = (type(None), type(...), bool, int, float, complex, str, bytes)
# Source locations, locks and caches. They have no effect on a function's result.
_WITHOUT_CONTENT = (SourceLocation, type(threading.Lock()), type(threading.RLock()), weakref.WeakKeyDictionary)
# Attributes that say where and how something was defined, and not what it does.
_BOOKKEEPING = set(
    "__builtins__ __cached__ __dict__ __doc__ __file__ __firstlineno__ __loader__ __module__ __name__ __package__ "
    "__path__ __spec__ __warningregistry__ __weakref__ __slotnames__ _abc_impl".split()
)
# Code that uses one of these names can reach objects without naming them, so its digest is unknown.
_REFLECTION = set("globals eval exec __import__ import_module modules __globals__ f_globals run_path".split())
# The bit in `__flags__` of a class that was created at run time, as opposed to one that is compiled into Python.
_HEAP_TYPE = 1 << 9


@dataclass(frozen=True)
class ObjectDigest:
    """The digest of a value, which is None if a part of the value could not be read.

    `files` are the source files of the user's functions, classes and modules that the value reaches.
    """

    digest: str | None
    files: frozenset[Path]
    # Whether the value holds or builds a set, whose order differs from one process to the next.
    uses_sets: bool


def digest_of(
    value: object, home: str | None = None, stand_ins: StandIns | None = None, redact: Callable[[str], str] = str
) -> ObjectDigest:
    """Return the digest of a value and of everything that it refers to.

    `home` is a package that counts as the user's own code, even if it is installed like a library. `stand_ins` gives
    the values to digest in place of an object that cannot be pickled, such as Lakeflow's `spark`. `redact` takes
    secrets out of each text before it is digested.
    """
    walk = _Walk(home, stand_ins, redact)
    walk.add(value)
    digest = walk.hash.hexdigest()[:16] if walk.is_complete else None
    return ObjectDigest(digest, frozenset(walk.files), walk.uses_sets)


class _Walk:
    """One pass over a value and everything that it refers to, which feeds it all into `hash`."""

    def __init__(self, home: str | None, stand_ins: StandIns | None, redact: Callable[[str], str]) -> None:
        self.hash = hashlib.sha256()
        self.files: set[Path] = set()
        self.is_complete = True
        self.uses_sets = False
        self._home = home
        self._redact = redact
        self._stand_ins = stand_ins
        # By id: the order in which each object was met, and the object, so that its id is not used again.
        self._seen: dict[int, tuple[int, object]] = {}

    def add(self, root: object) -> None:
        unread = [root]
        while unread:
            value = unread.pop()
            if type(value) in _SCALARS:
                self.hash.update(self._redact(f"{value!a};").encode())
            elif id(value) in self._seen:
                self.hash.update(f"<object {self._seen[id(value)][0]}>".encode())
            else:
                if type(value) not in (tuple, frozenset):  # Python may or may not share two equal constants.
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
        """Return the values that make up `value`, which are to be digested in its place."""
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
        if kind is View:
            return [value.flow]
        if kind is Flow:
            return [value.function]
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
        instructions = _instructions(code)
        if {"set", "frozenset"} & set(code.co_names) or any(name == "BUILD_SET" for name, _ in instructions):
            self.uses_sets = True
        imports_users_code = any(name == "IMPORT_NAME" and not _is_installed(module) for name, module in instructions)
        if imports_users_code or _REFLECTION & set(code.co_names):
            self.is_complete = False
        signature = (code.co_varnames, code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
        return [code.co_name, signature, code.co_exceptiontable, instructions]

    def _of_function(self, function: types.FunctionType) -> list[Any]:
        code, attributes = function.__code__, vars(function)
        if "evalType" in attributes and "func" in attributes:  # PySpark's wrapper of a UDF, which holds its session.
            return [attributes.get(name) for name in ("func", "returnType", "evalType", "deterministic")]
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        held = [function.__defaults__, function.__kwdefaults__, closure, _content(attributes)]
        module = function.__globals__.get("__name__")
        if not self._is_users(module, code.co_filename):
            # A library's inner function, such as the wrapper that a decorator returns, may hold the user's values.
            is_inner_function = "<locals>" in code.co_qualname
            return [*stored_name(module, code.co_qualname), held if is_inner_function else None]
        self.files.add(Path(code.co_filename).absolute())
        return [code, held, function.__annotations__, list(self._globals_of(code, function.__globals__))]

    def _globals_of(self, code: types.CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
        """Yield the globals that the code loads. For `settings.LIMIT` that is the one value, and not the module."""
        instructions = _instructions(code)
        for position, (name, argument) in enumerate(instructions):
            if isinstance(argument, types.CodeType):
                yield from self._globals_of(argument, namespace)
            elif name in ("LOAD_GLOBAL", "LOAD_NAME") and argument in namespace:
                value = namespace[argument]
                for next_name, attribute in instructions[position + 1 :]:
                    is_attribute = next_name in ("LOAD_ATTR", "LOAD_METHOD")
                    if not (is_attribute and self._is_users_module(value) and attribute in _content(vars(value))):
                        break
                    self._record_file_of(value)
                    value = vars(value)[attribute]
                yield value

    def _of_module(self, module: types.ModuleType) -> list[Any]:
        if not self._is_users_module(module):
            return [module.__name__]
        self._record_file_of(module)
        return [_content(vars(module))]

    def _of_class(self, kind: type) -> list[Any]:
        module = sys.modules.get(kind.__module__)
        is_importable = module is not None and _look_up(module, kind.__qualname__) is kind
        is_built_in = not kind.__flags__ & _HEAP_TYPE
        if is_built_in or (is_importable and not self._is_users_module(module)):
            return list(stored_name(kind.__module__, kind.__qualname__))
        if self._is_users_module(module):
            self._record_file_of(module)
        return [kind.__qualname__, type(kind), kind.__bases__, _content(vars(kind))]

    def _is_users_module(self, value: Any) -> bool:
        """Whether a value is one of the user's modules.

        A module without a file is the user's unless it is built into Python, since it may be a namespace package.
        """
        if type(value) is not types.ModuleType:
            return False
        if file := module_file(value):
            return self._is_users(value.__name__, file)
        return value.__name__.partition(".")[0] not in sys.stdlib_module_names

    def _is_users(self, module: str | None, file: str) -> bool:
        return not is_library(file) or (module or "").partition(".")[0] == self._home

    def _record_file_of(self, module: object) -> None:
        if file := module_file(module):
            self.files.add(Path(file).absolute())


@functools.lru_cache(maxsize=4096)
def _instructions(code: types.CodeType) -> tuple[tuple[str, Any], ...]:
    """Return the name and the argument of each bytecode instruction. No instruction loads a function's docstring."""
    instructions = []
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("NOP", "EXTENDED_ARG"):
            continue
        argument = code.co_consts[instruction.arg or 0] if instruction.opcode in dis.hasconst else instruction.argval
        instructions.append((instruction.opname, argument))
    return tuple(instructions)


def _pickled_parts(value: Any) -> list[Any]:
    """Return what pickle would store for an object: how to create it, its state and its items, or only a name."""
    reduce = pickle_reducer(type(value))
    reduced: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [type(value), reduced, _content(getattr(value, "__dict__", {}))]
    # The recipe and the state are followed by an iterator over its list items, and one over its dict items.
    recipe_and_state, iterators, state_setter = reduced[:3], reduced[3:5], reduced[5:]
    return [*recipe_and_state, *(list(items or ()) for items in iterators), *state_setter]


def _content(namespace: Any) -> dict[str, Any]:
    """Return the attributes of a module, class or object, without those that only say where it was defined."""
    return {name: value for name, value in namespace.items() if name not in _BOOKKEEPING}


def _look_up(module: object, qualified_name: str) -> object:
    found = module
    for name in qualified_name.split("."):
        found = getattr(found, name, None)
    return found


def _is_installed(module: str) -> bool:
    """Whether an import statement names the standard library or an installed one."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:
        return True
    spec = importlib.util.find_spec(top) if top else None
    return bool(spec and spec.origin and is_library(spec.origin))
