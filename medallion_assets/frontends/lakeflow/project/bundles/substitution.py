"""Filling in a bundle's substitutions, such as `${var.catalog}`, `${var.sites[0]}` and `${bundle.target}`."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from medallion_assets.model.bundles.bundle import Unresolved, required

_SUBSTITUTION = re.compile(r"\$\{([\w.\[\]-]+)\}")
# Older bundles put /Workspace before a path that starts with it today.
_EXTRA_WORKSPACE = re.compile(r"/Workspace/?(?=\$\{workspace\.\w+_path\})")


def filled(setting: Any, values: Mapping[str, Any], within: tuple[str, ...] = ()) -> Any:
    """Return the setting with each substitution replaced from `values`, in which `var` has the variables.

    Text that is nothing but one substitution may become a number, a list or a mapping. Text with a substitution that
    has no value becomes `Unresolved`. `within` are the substitutions that are under way, to notice a cycle.
    """
    if isinstance(setting, dict):
        return {key: filled(inner, values, within) for key, inner in setting.items()}
    if isinstance(setting, list):
        return [filled(inner, values, within) for inner in setting]
    if not isinstance(setting, str) or not _SUBSTITUTION.search(setting):
        return setting
    text = _EXTRA_WORKSPACE.sub("", setting)
    if whole := _SUBSTITUTION.fullmatch(text):
        return _value_of(whole[1], values, within)
    found = {path: _value_of(path, values, within) for path in _SUBSTITUTION.findall(text)}
    for path, value in found.items():
        if isinstance(value, Unresolved):
            return value
        if isinstance(value, dict | list):
            return Unresolved(f"${{{path}}} is a list or a mapping, so it cannot be a part of the text {setting!r}.")
    # The result may be a substitution again, as that of ${var.catalog_${bundle.target}} is.
    return filled(_SUBSTITUTION.sub(lambda use: as_text(found[use[1]]), text), values, within)


def as_text(setting: Any) -> str:
    """A value as the CLI spells it where text is expected. Raises `DefinitionError` if it is `Unresolved`."""
    if isinstance(setting, bool):
        return str(setting).lower()
    if isinstance(setting, float):
        return format(Decimal(repr(setting)).normalize(), "f")
    return "" if setting is None else str(required(setting))


def _value_of(path: str, values: Mapping[str, Any], within: tuple[str, ...]) -> Any:
    """The value at a path such as `var.sites[0].name`, which may also be spelled `variables.sites.value[0].name`."""
    if path in within:
        return Unresolved(f"${{{path}}} refers to itself: {' -> '.join((*within, path))}.")
    within = (*within, path)
    value: Any = values
    short_path = re.sub(r"^variables\.([\w-]+)\.value\b", r"var.\1", path)
    for key in re.findall(r"[\w-]+", short_path):
        if isinstance(value, str):  # It may stand for a list or a mapping that is written elsewhere.
            value = filled(value, values, within)
        if isinstance(value, Unresolved):
            return value
        if isinstance(value, list):
            value = value[int(key)] if key.isdecimal() and int(key) < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    if value is None:
        advice = "Declare it under variables." if path.startswith("var.") else "Set it in the bundle."
        return Unresolved(f"${{{path}}} has no value here. {advice}")
    return filled(value, values, within)
