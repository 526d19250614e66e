"""The fingerprint of a Python transform, with the reason why its rows may differ in every run, if there is one.

The digest misses some edits. Do not teach it more of them: `refresh.code_versions` notices every edit. Lakes store the
digest, and it is all that those of release 0.2.0 know about their code, so its spelling must stay as it is.
"""

import ast
import builtins
import datetime as dt
import dis
import enum
import functools
import hashlib
import importlib.util
import inspect
import logging
import re
import sys
import textwrap
import types
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from pyspark.sql.types import DataType

from medallion_assets.frontends.python.hidden_parts import hidden_parts, is_accounted_for
from medallion_assets.frontends.python.stored_names import stored_class_name, stored_name
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.source_location import is_library
from medallion_assets.model.tables import Table

# Any other library may read the clock, the environment or a file.
_PURE = set(
    "_decimal _functools _json _operator abc builtins calendar collections dataclasses datetime decimal enum "
    "fractions functools itertools json logging math medallion_assets medallion_quality operator pandera "
    "pyspark re statistics string textwrap types typing unicodedata zoneinfo".split()
)
_IMPURE_NAMES = set(
    "now today utcnow open input read table conf catalog eval exec getattr globals vars __import__".split()
)
_PURE_FUNCTIONS = set(
    "NotImplemented abs all any ascii bin callable chr divmod format hasattr hex isinstance issubclass iter len max "
    "min next oct ord pow print repr round sorted sum".split()
)
_PLAIN = (
    type(None),
    int,
    float,
    complex,
    str,
    bytes,
    Decimal,
    dt.date,
    dt.time,
    dt.timedelta,
    dt.tzinfo,
    enum.Enum,
    range,
)


# Gives what a value that a front end has supplied stands for, or None for any other value.
StandIns = Callable[[object], list[Any] | None]
# A front end with stand-ins knows the reads and the settings that are reached by these names.
_READING_NAMES = {"read", "table", "conf"}


def of_function(function: object, deep: bool = True, stand_ins: StandIns | None = None) -> Fingerprint:
    """Covers the function and all of the user's code and constants that it reaches, but no comment or docstring.

    Without `deep`, it leaves out what `hidden_parts` finds, as the digests of format 1 did.
    """
    # A module may be handed to a helper, so the attributes to look up in it are known only after a first walk.
    names: frozenset[str] = frozenset()
    home = home_of(function)
    while True:
        walk = _Walk(names, home, deep, stand_ins)
        walk.value(function)
        if walk.mentioned <= names:
            return Fingerprint(Fingerprint.of(*walk.parts).digest, walk.doubt)
        names |= walk.mentioned


def home_of(function: object) -> str | None:
    """The package that defines a table's function. It is the user's own, even if it is installed like a library."""
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    return None if package in _PURE else package


class _Walk:
    """Spells out all that a value holds, as `parts`. `doubt` names the first thing that it cannot account for.

    `names` are the attributes to follow in the user's modules. The package `home` is theirs, even if installed.
    """

    def __init__(self, names: frozenset[str], home: str | None, deep: bool, stand_ins: StandIns | None) -> None:
        self.parts: list[str] = []
        self.doubt: str | None = None
        self.mentioned: set[str] = set()
        self._names, self._deep, self._stand_ins = names, deep, stand_ins
        self._home = home
        self._seen: dict[int, tuple[int, object]] = {}
        self._variable: str | None = None

    def value(self, value: Any) -> None:
        is_plain = isinstance(value, (*_PLAIN, DataType))
        if is_plain:
            self.parts.append(repr(value))
            if not self._deep or id(value) in self._seen or _is_pure(type(value).__module__):
                return
        elif id(value) in self._seen:
            self.parts.append(f"<the same as {self._seen[id(value)][0]}>")
            return
        elif isinstance(value, logging.Logger):
            return
        self._seen[id(value)] = len(self._seen), value  # Holding it keeps its id from being used again.
        if self._stand_ins and (known := self._stand_ins(value)) is not None:
            self.value(known)
            return
        for part in [] if is_plain else self._parts(value):
            self.value(part)
        for part in hidden_parts(value, self._is_users) if self._deep else []:
            self.value(part)

    def _unsure(self, cause: str) -> None:
        self.doubt = self.doubt or (f"{cause}, by way of {self._variable}" if self._variable else cause)

    def _parts(self, value: Any) -> list[Any]:
        match value:
            case list() | tuple():
                return [len(value), *value]
            case set() | frozenset():
                return [len(value), *sorted(value, key=repr)]
            case dict():
                return [len(value), *value.items()]
            case re.Pattern():
                return [value.pattern, value.flags]
            case functools.partial():
                return [value.func, value.args, value.keywords]
            case types.MethodType():
                return [value.__func__, value.__self__]
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return [value.fget]
            case types.FunctionType() if not is_library(value.__code__.co_filename) or self._is_home(
                value.__globals__.get("__name__")
            ):
                self._function(value)
                return []
            case types.ModuleType() if self._is_own(value.__name__):
                return [(name, vars(value)[name]) for name in sorted(self._names & vars(value).keys())]
            case types.ModuleType():
                return [value.__name__]
            case type() if self._is_own(value.__module__):
                members = [(name, member) for name, member in vars(value).items() if _is_declared(name, member)]
                return [value.__bases__, members]
        if isinstance(value, Table):
            return [[flow.function for flow in value.flows], None] if value.flows else [stored_class_name(value)]
        if wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):
            self._is_own(getattr(value, "__globals__", {}).get("__name__") or type(value).__module__)
            return [wrapped, vars(value).get("returnType")]  # A UDF has one.
        if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
            self._is_own(value.__module__ or "builtins")
            if value.__name__ in _IMPURE_NAMES:
                self._unsure(f"it uses {value.__name__}")
            return list(stored_name(value.__module__, value.__qualname__))
        if self._is_users(type(value).__module__) and hasattr(value, "__dict__"):
            return [type(value), vars(value)]
        if not is_accounted_for(value, self._is_users):
            self._unsure(f"it uses a {type(value).__qualname__}, whose content cannot be compared")
        return [stored_class_name(value)]

    def _is_home(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] == self._home

    def _is_users(self, module: str) -> bool:
        if _is_pure(module):
            return False
        if self._is_home(module):
            return True
        file = getattr(sys.modules.get(module), "__file__", None)
        return not is_library(file) if file else module.partition(".")[0] not in sys.stdlib_module_names

    def _is_own(self, module: str) -> bool:
        """Whether a module is the user's. Meeting a library that is not known to be pure is a doubt."""
        is_users = self._is_users(module)
        if not is_users and not _is_pure(module):
            self._unsure(f"it uses the library {module.partition('.')[0]}")
        return is_users

    def _function(self, function: types.FunctionType) -> None:
        steps = [step for code in _codes(function.__code__) for step in dis.get_instructions(code)]
        names = frozenset(name for code in _codes(function.__code__) for name in code.co_names)
        self.parts.append(_source(function.__code__))
        self.mentioned |= names
        if impure := (names & _IMPURE_NAMES) - (_READING_NAMES if self._stand_ins else set()):
            self._unsure(f"it uses {min(impure)}")
        outer = self._variable
        self.value([function.__defaults__, function.__kwdefaults__])
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._variable = name
            try:
                self.value(cell.cell_contents)
            except ValueError:
                self._unsure("it uses a variable that is assigned further down")
        for step in steps:
            if step.opname == "IMPORT_NAME" and not _is_pure(step.argval):
                self._variable = outer
                self._imported(step.argval)
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
                self._variable = step.argval
                self.value(function.__globals__[step.argval])
            elif step.opname == "LOAD_GLOBAL" and not _is_pure_builtin(step.argval):
                self._variable = outer
                self._unsure(f"it uses {step.argval}")
        self._variable = outer

    def _imported(self, module: str) -> None:
        """What a function imports as it runs is not loaded yet. Its text shows an edit, but not all that it reaches."""
        self._unsure(f"it imports {module} as it runs")
        spec = importlib.util.find_spec(module) if module.isidentifier() and module != "__main__" else None
        if spec and spec.has_location and spec.origin and not is_library(spec.origin):
            self.parts.append(hashlib.sha256(Path(spec.origin).read_bytes()).hexdigest())


def _is_pure(module: str) -> bool:
    return module.partition(".")[0] in _PURE


def _is_pure_builtin(name: str) -> bool:
    found = getattr(builtins, name, None)
    return name in _PURE_FUNCTIONS or isinstance(found, type)


def _is_declared(name: str, member: object) -> bool:
    if name.startswith("__"):
        return isinstance(member, types.FunctionType) and not member.__code__.co_filename.startswith("<")
    return not name.startswith("_abc")


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _source(code: types.CodeType) -> str:
    """Source is the same under every Python version. A lambda, or code with no file, has only its bytecode."""
    try:
        (node,) = ast.parse(textwrap.dedent(inspect.getsource(code))).body
    except (OSError, SyntaxError, ValueError):
        node = None
    if not isinstance(node, ast.FunctionDef) or node.name != code.co_name:
        steps = [step for inner in _codes(code) for step in dis.get_instructions(inner)]
        return repr([(s.opname, _constant(s.argval)) for s in steps if not isinstance(s.argval, types.CodeType)])
    node.decorator_list = []
    node.body = node.body[ast.get_docstring(node) is not None :] or [ast.Pass()]
    return ast.unparse(node)


def _constant(value: object) -> object:
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value
