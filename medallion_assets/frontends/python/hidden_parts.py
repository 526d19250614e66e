"""The parts of a Python value that are easy to overlook when its fingerprint is taken.

code_fingerprint.py covers the obvious parts, such as the items of a dict. A result can depend on more than those: on
the factory of a `defaultdict`, on the methods of a user's named tuple, or on the defaults of a dataclass.
"""

import collections
import dataclasses
import enum
import functools
import types
from collections.abc import Callable
from typing import Any

# Library classes whose instances hold nothing but their attributes.
_ATTRIBUTE_HOLDERS = (
    types.SimpleNamespace,
    functools.cached_property,
    functools.partialmethod,
    functools.singledispatchmethod,
)
# The types of the descriptors that a class has for each of its `__slots__`, and a named tuple for each field.
_FIELD_ACCESSORS = (types.MemberDescriptorType, type(collections.namedtuple("_", "field").__dict__["field"]))


def is_accounted_for(value: object, is_users: Callable[[str], bool]) -> bool:
    """Whether `hidden_parts` returns everything that this object holds, so that nothing about it is unknown."""
    if type(value) in (*_ATTRIBUTE_HOLDERS, *_FIELD_ACCESSORS, types.MappingProxyType, collections.deque):
        return True
    return all(is_users(base.__module__) for base in type(value).__mro__[:-1]) and type(value) is not object


def hidden_parts(value: Any, is_users: Callable[[str], bool]) -> list[Any]:
    """Return the less obvious values that `value` holds. `is_users` says whether a module is the user's own code."""
    kind = type(value)
    if isinstance(value, type):
        return _of_class(value) if is_users(value.__module__) else []
    if isinstance(value, types.FunctionType):
        if "registry" in vars(value):  # The overloads of functools.singledispatch.
            return [dict(vars(value)["registry"])]
        if vars(value) and is_users(value.__globals__.get("__name__", "builtins")):
            return [vars(value)]  # Attributes that were set on the function.
        return []
    if isinstance(value, types.BuiltinFunctionType):
        if isinstance(value.__self__, types.ModuleType | None):
            return []
        return [value.__self__]  # For a bound method such as `RATES.get`, this is the dict.
    if isinstance(value, types.ModuleType):
        if is_users(value.__name__) and "__getattr__" in vars(value):
            return [vars(value)["__getattr__"]]
        return []
    if isinstance(value, property):
        return [value.fset] if value.fset else []
    if kind is types.MappingProxyType:
        return [list(value.items())]
    if kind is collections.deque:
        return [list(value)]
    if kind in _ATTRIBUTE_HOLDERS:
        return [{name: part for name, part in vars(value).items() if name not in ("lock", "_method_cache")}]
    parts: list[Any] = []
    if isinstance(value, collections.defaultdict):
        parts.append(value.default_factory)
    if is_users(kind.__module__):
        parts += [kind, _attributes(value)]
    return parts


def _of_class(kind: type) -> list[Any]:
    """Return a class's metaclass, annotations, field defaults, and static dunder methods such as `__new__`."""
    members = vars(kind)
    annotations = [(name, str(hint)) for name, hint in members.get("__annotations__", {}).items()]
    parts: list[Any] = [type(kind), annotations]
    for name, member in members.items():
        if name.startswith("__") and isinstance(member, staticmethod | classmethod):
            parts.append(member)
    if dataclasses.is_dataclass(kind):
        for field in dataclasses.fields(kind):
            parts += [part for part in (field.default, field.default_factory) if part is not dataclasses.MISSING]
    return parts


def _attributes(value: object) -> dict[str, object]:
    """Return an object's attributes, both from its `__dict__` and from its slots.

    For a member of an enum, internal attributes such as `_name_` are left out. Its class covers those.
    """
    found = dict(getattr(value, "__dict__", {}))
    for base in type(value).__mro__:
        for name, member in vars(base).items():
            if isinstance(member, types.MemberDescriptorType) and hasattr(value, name) and not name.startswith("__"):
                found[name] = getattr(value, name)
    if isinstance(value, enum.Enum):
        return {name: part for name, part in found.items() if name == "_value_" or not name.endswith("_")}
    return found
