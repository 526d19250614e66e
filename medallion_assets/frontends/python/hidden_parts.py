"""What a Python value holds beyond the obvious, such as the methods of a tuple or the factory of a dict."""

import collections
import dataclasses
import enum
import functools
import types
from collections.abc import Callable
from typing import Any

# Objects that are nothing but their attributes.
_HOLDERS = (types.SimpleNamespace, functools.cached_property, functools.partialmethod, functools.singledispatchmethod)
# What a class has for each field of its instances.
_FIELD_ACCESSORS = (types.MemberDescriptorType, type(collections.namedtuple("_", "field").__dict__["field"]))


def is_accounted_for(value: object, is_users: Callable[[str], bool]) -> bool:
    """Whether `hidden_parts` gives all that an object holds."""
    if type(value) in (*_HOLDERS, *_FIELD_ACCESSORS, types.MappingProxyType, collections.deque):
        return True
    return all(is_users(base.__module__) for base in type(value).__mro__[:-1]) and type(value) is not object


def hidden_parts(value: Any, is_users: Callable[[str], bool]) -> list[Any]:
    """`is_users` says whether a module is the user's own."""
    kind = type(value)
    if isinstance(value, type):
        return _of_class(value) if is_users(value.__module__) else []
    if isinstance(value, types.FunctionType):
        if "registry" in vars(value):  # The overloads of functools.singledispatch.
            return [dict(vars(value)["registry"])]
        return [vars(value)] if vars(value) and is_users(value.__globals__.get("__name__", "builtins")) else []
    if isinstance(value, types.BuiltinFunctionType):
        return [] if isinstance(value.__self__, types.ModuleType | None) else [value.__self__]
    if isinstance(value, types.ModuleType):
        return [vars(value)["__getattr__"]] if is_users(value.__name__) and "__getattr__" in vars(value) else []
    if isinstance(value, property):
        return [value.fset] if value.fset else []
    if kind in (types.MappingProxyType, collections.deque):
        return [list(value.items() if kind is types.MappingProxyType else value)]
    if kind in _HOLDERS:
        return [{name: part for name, part in vars(value).items() if name not in ("lock", "_method_cache")}]
    parts: list[Any] = [value.default_factory] if isinstance(value, collections.defaultdict) else []
    if is_users(kind.__module__):
        parts += [kind, _attributes(value)]
    return parts


def _of_class(kind: type) -> list[Any]:
    members = vars(kind)
    parts: list[Any] = [type(kind), [(name, str(hint)) for name, hint in members.get("__annotations__", {}).items()]]
    parts += [
        each for name, each in members.items() if name[:2] == "__" and isinstance(each, staticmethod | classmethod)
    ]
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        parts += [part for part in (field.default, field.default_factory) if part is not dataclasses.MISSING]
    return parts


def _attributes(value: object) -> dict[str, object]:
    """Those in its dict and those in its slots. An enum's own bookkeeping says nothing that its class does not."""
    found = dict(getattr(value, "__dict__", {}))
    for base in type(value).__mro__:
        for name, member in vars(base).items():
            if isinstance(member, types.MemberDescriptorType) and hasattr(value, name) and name[:2] != "__":
                found[name] = getattr(value, name)
    if isinstance(value, enum.Enum):
        return {name: part for name, part in found.items() if name == "_value_" or not name.endswith("_")}
    return found
