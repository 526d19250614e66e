"""The fingerprint of a user's Python function: a digest of its code, and of the helpers and constants that it uses.

The digest is a part of a table's stored definition, so a new digest means that the table has been edited.

A function may also have an *unknown dependency*: something that no digest can cover, such as the clock, a file or a
library that may read either. Its rows may then differ in every run, and the fingerprint says why.

The digest misses some edits. Do not extend it: update/planning/code_versions.py notices every edit by other means.
Lakes of release 0.2.0 know their code only by this digest, so the same function must always give the same digest.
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

# Libraries whose results depend only on their arguments. Any other may read the clock, the environment or a file.
_PURE_LIBRARIES = set(
    "_decimal _functools _json _operator abc builtins calendar collections dataclasses datetime decimal enum "
    "fractions functools itertools json logging math medallion_assets medallion_quality operator pandera "
    "pyspark re statistics string textwrap types typing unicodedata zoneinfo".split()
)
# Functions and attributes that reach outside the code, even in those libraries.
_IMPURE_NAMES = set(
    "now today utcnow open input read table conf catalog eval exec getattr globals vars __import__".split()
)
_PURE_BUILTINS = set(
    "NotImplemented abs all any ascii bin callable chr divmod format hasattr hex isinstance issubclass iter len max "
    "min next oct ord pow print repr round sorted sum".split()
)
# Types whose `repr` shows all of their value.
_PLAIN_TYPES = (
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


# For an object that a front end supplies, such as Lakeflow's `spark`, this returns the values to digest in its place.
# For any other object it returns None.
StandIns = Callable[[object], list[Any] | None]
# A front end with stand-ins records `spark.read`, `spark.table` and `spark.conf` itself, so they are no unknown there.
_READING_NAMES = {"read", "table", "conf"}


def of_function(
    function: object, deep: bool = True, stand_ins: StandIns | None = None, redact: Callable[[str], str] = str
) -> Fingerprint:
    """Return the fingerprint of a function, and of all of the user's code and constants that it reaches.

    Comments and docstrings do not count. With `deep=False`, neither does what `hidden_parts` finds. That gives the
    digests that were stored with state format 1. `redact` takes secrets out of each text before it is digested.
    """
    # Of a user's module, only the attributes that some function mentions are digested. A module may be handed to a
    # helper that is met later, so the walk is repeated until it finds no new names.
    names: frozenset[str] = frozenset()
    home = home_of(function)
    while True:
        walk = _Walk(names, home, deep, stand_ins)
        walk.add(function)
        if walk.mentioned <= names:
            return Fingerprint(Fingerprint.of(*map(redact, walk.parts)).digest, walk.unknown_dependency)
        names |= walk.mentioned


def home_of(function: object) -> str | None:
    """Return the top-level package that defines a function, or None if that is one of the known libraries.

    This *home* package counts as the user's own code, even if it is installed in site-packages like a library.
    """
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    return None if package in _PURE_LIBRARIES else package


class _Walk:
    """One pass over a value and everything that it refers to, which writes it all out as text in `parts`.

    The user's functions and classes are written out in full, and those of libraries only by name. `unknown_dependency`
    describes the first thing met that the text cannot cover. `names` are the attributes to follow in the user's
    modules.
    """

    def __init__(self, names: frozenset[str], home: str | None, deep: bool, stand_ins: StandIns | None) -> None:
        self.parts: list[str] = []
        self.unknown_dependency: str | None = None
        # Every global and attribute name that the functions use.
        self.mentioned: set[str] = set()
        self._names = names
        self._deep = deep
        self._stand_ins = stand_ins
        self._home = home
        # By id: the order in which each object was met, and the object, so that its id is not used again.
        self._seen: dict[int, tuple[int, object]] = {}
        # The global or closure variable that is being followed, to name it in a message.
        self._variable: str | None = None

    def add(self, value: Any) -> None:
        """Write out a value, and then the values that it holds."""
        is_plain = isinstance(value, (*_PLAIN_TYPES, DataType))
        if is_plain:
            self.parts.append(repr(value))
            if not self._deep or id(value) in self._seen or _is_pure(type(value).__module__):
                return
        elif id(value) in self._seen:
            self.parts.append(f"<the same as {self._seen[id(value)][0]}>")
            return
        elif isinstance(value, logging.Logger):
            return
        self._seen[id(value)] = len(self._seen), value
        if self._stand_ins and (known := self._stand_ins(value)) is not None:
            self.add(known)
            return
        if not is_plain:
            for part in self._parts(value):
                self.add(part)
        if self._deep:
            for part in hidden_parts(value, self._is_users):
                self.add(part)

    def _record_unknown(self, cause: str) -> None:
        """Record an unknown dependency, unless one has been found already."""
        if self.unknown_dependency is None:
            self.unknown_dependency = f"{cause}, by way of {self._variable}" if self._variable else cause

    def _parts(self, value: Any) -> list[Any]:
        """Return the values that make up `value`, which are to be written out in its place."""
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
            case types.FunctionType() if self._is_users_function(value):
                self._add_function(value)
                return []
            case types.ModuleType() if self._is_users(value.__name__):
                return [(name, vars(value)[name]) for name in sorted(self._names & vars(value).keys())]
            case types.ModuleType():
                self._check_module(value.__name__)
                return [value.__name__]
            case type() if self._is_users(value.__module__):
                members = [(name, member) for name, member in vars(value).items() if _is_declared(name, member)]
                return [value.__bases__, members]
            case type():
                self._check_module(value.__module__)
        if isinstance(value, Table):
            if not value.flows:
                return [stored_class_name(value)]
            return [[flow.function for flow in value.flows], None]
        if wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):
            # A decorator has wrapped a function. If the result is a UDF, it also has a return type.
            self._check_module(getattr(value, "__globals__", {}).get("__name__") or type(value).__module__)
            return [wrapped, vars(value).get("returnType")]
        if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
            self._check_module(value.__module__ or "builtins")
            if value.__name__ in _IMPURE_NAMES:
                self._record_unknown(f"it uses {value.__name__}")
            return list(stored_name(value.__module__, value.__qualname__))
        if self._is_users(type(value).__module__) and hasattr(value, "__dict__"):
            return [type(value), vars(value)]
        if not is_accounted_for(value, self._is_users):
            self._record_unknown(f"it uses a {type(value).__qualname__}, whose content cannot be compared")
        return [stored_class_name(value)]

    def _is_users_function(self, function: types.FunctionType) -> bool:
        return not is_library(function.__code__.co_filename) or self._is_home(function.__globals__.get("__name__"))

    def _is_home(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] == self._home

    def _is_users(self, module: str) -> bool:
        if _is_pure(module):
            return False
        if self._is_home(module):
            return True
        file = getattr(sys.modules.get(module), "__file__", None)
        if file:
            return not is_library(file)
        return module.partition(".")[0] not in sys.stdlib_module_names

    def _check_module(self, module: str) -> None:
        """Record an unknown dependency if the module belongs to a library that is not known to be pure."""
        if not self._is_users(module) and not _is_pure(module):
            self._record_unknown(f"it uses the library {module.partition('.')[0]}")

    def _add_function(self, function: types.FunctionType) -> None:
        """Write out a user's function: its source, its defaults, its closure and the globals that it loads."""
        steps = [step for code in _nested_code(function.__code__) for step in dis.get_instructions(code)]
        names = frozenset(name for code in _nested_code(function.__code__) for name in code.co_names)
        self.parts.append(_normalised_source(function.__code__))
        self.mentioned |= names
        impure = names & _IMPURE_NAMES
        if self._stand_ins:
            impure -= _READING_NAMES
        if impure:
            self._record_unknown(f"it uses {min(impure)}")
        outer_variable = self._variable
        self.add([function.__defaults__, function.__kwdefaults__])
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._variable = name
            try:
                self.add(cell.cell_contents)
            except ValueError:
                self._record_unknown("it uses a variable that is assigned further down")
        for step in steps:
            if step.opname == "IMPORT_NAME" and not _is_pure(step.argval):
                self._variable = outer_variable
                self._add_import(step.argval)
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
                self._variable = step.argval
                self.add(function.__globals__[step.argval])
            elif step.opname == "LOAD_GLOBAL" and not _is_pure_builtin(step.argval):
                self._variable = outer_variable
                self._record_unknown(f"it uses {step.argval}")
        self._variable = outer_variable

    def _add_import(self, module: str) -> None:
        """Cover an `import` statement inside a function. The module may not be loaded yet, so it cannot be walked.

        If it is the user's file, a hash of the file shows an edit. What the file reaches in turn remains unknown.
        """
        self._record_unknown(f"it imports {module} as it runs")
        if not module.isidentifier() or module == "__main__":
            return
        spec = importlib.util.find_spec(module)
        if spec and spec.has_location and spec.origin and not is_library(spec.origin):
            self.parts.append(hashlib.sha256(Path(spec.origin).read_bytes()).hexdigest())


def _is_pure(module: str) -> bool:
    return module.partition(".")[0] in _PURE_LIBRARIES


def _is_pure_builtin(name: str) -> bool:
    found = getattr(builtins, name, None)
    return name in _PURE_BUILTINS or isinstance(found, type)


def _is_declared(name: str, member: object) -> bool:
    """Whether a member of a class was written by the user, and not added by Python or generated by `dataclass`."""
    if name.startswith("__"):
        return isinstance(member, types.FunctionType) and not member.__code__.co_filename.startswith("<")
    return not name.startswith("_abc")


def _nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield a function's code, and that of the functions, lambdas and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested_code(constant)


def _normalised_source(code: types.CodeType) -> str:
    """Return a function's source without its comments, docstring and decorators.

    Source is preferred because it is the same under every Python version. For a lambda, or for code that has no file,
    this returns the bytecode as text.
    """
    try:
        (node,) = ast.parse(textwrap.dedent(inspect.getsource(code))).body
    except (OSError, SyntaxError, ValueError):
        node = None
    if not isinstance(node, ast.FunctionDef) or node.name != code.co_name:
        steps = [step for inner in _nested_code(code) for step in dis.get_instructions(inner)]
        steps = [step for step in steps if not isinstance(step.argval, types.CodeType)]
        return repr([(step.opname, _in_stable_order(step.argval)) for step in steps])
    node.decorator_list = []
    if ast.get_docstring(node) is not None:
        node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(node)


def _in_stable_order(value: object) -> object:
    """Return a constant so that it prints the same in every process. The order of a frozenset does not."""
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value
