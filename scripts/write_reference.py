"""Writes docs/reference/api.md from the docstrings, and docs/reference/cli.md from the help texts.

Run it with `make reference`. A docstring has an indented example, and describes parameters under `Args:`. A command's
help has its examples in a paragraph that starts with click's `\\b`.
"""

import inspect
import json
import re
import textwrap
import types
import typing
from collections import Counter
from pathlib import Path

import click
import dagster_pyspark
import docstring_parser

import medallion_assets as ma
from medallion_assets.cli.main import main
from medallion_assets.frontends.python.expectations import StableArguments
from medallion_assets.model.builder import TableArguments
from medallion_assets.service.trial import Trial

REFERENCE = Path(__file__).parent.parent / "docs" / "reference"
NOTICE = "<!-- Generated from the source by `make reference`. Edit the docstrings and help texts, not this file. -->"

API_INTRODUCTION = """\
# Python API

```python
import medallion_assets as ma
```

Tables, views and flows are ordinary values, and nothing registers them: you pass them to `ma.definitions`. A table that
was made from a function can still be called like that function. A wrong definition raises `ma.DefinitionError`."""

# The sections of the API's page: their names, and the pages that say more.
API_SECTIONS = {
    "Tables": (
        ["bronze", "silver", "gold", "view", "flow", "streaming_table"],
        "See also [tables](../concepts/tables.md), [keys](keys.md), [recomputing](recomputing.md),\n"
        "[partitions](partitions.md), [gates](gates.md), [freshness](status.md#freshness) and "
        "[renaming](renaming-tables.md).",
    ),
    "Sources": (["Files", "Kafka"], "See also [files](files.md) and [Kafka](kafka.md)."),
    "Rules": (
        [name for name in ma.__all__ if name.startswith("expect")],
        "A rule is a decorator of a table's function. "
        "See also [table rules](table-rules.md) and [anomalies](anomalies.md).",
    ),
    "Contracts": (
        ["column", "load_contract"],
        "See also [contracts](contracts.md) and [data contracts](data-contracts.md).",
    ),
    "Pipelines": (
        ["definitions", "Alerts", "Alert", "LakehouseComponent", "load_lakeflow", "load_sql"],
        "See also [Dagster](dagster.md), [automation](automation.md), [alerts](alerts.md), [engines](engines.md),\n"
        "[catalogs](catalogs.md) and [Lakeflow](lakeflow.md).",
    ),
}
# Users are given these objects and never make them, so the page has only the first paragraph and these members.
GIVEN_CLASSES = {
    ma.Table: ["key"],
    ma.Lake: ["tables", "location", "open"],
    ma.Engine: ["spark"],
    ma.DefinitionError: [],
}
# A function's section is followed by that of a class which only its signature names.
FOLLOWED_BY = {"streaming_table": ("Arguments of every table", TableArguments), "try_table": ("A trial", Trial)}

# An option that this many commands have is described once, at the end of the page.
SHARED_BY = 6


def api_page():
    listed = {name for names, _ in API_SECTIONS.values() for name in names}
    given = [name for name in ma.__all__ if getattr(ma, name) in GIVEN_CLASSES]
    sections = API_SECTIONS | {
        "Reading and testing": ([name for name in ma.__all__ if name not in {*listed, *given}], ""),
        "Objects that you are given": (given, ""),
    }
    index = [
        (f"[{title}](#{anchor(title)})", ", ".join(f"[`{name}`](#{anchor('ma.' + name)})" for name in names))
        for title, (names, _) in sections.items()
    ]
    parts = [API_INTRODUCTION, NOTICE, table(["Section", "Names"], index)]
    for title, (names, see_also) in sections.items():
        parts += [f"## {title}", see_also]
        for name in names:
            parts += [f"### `ma.{name}`", *describe(name, getattr(ma, name))]
            if name in FOLLOWED_BY:
                heading, companion = FOLLOWED_BY[name]
                parts += [f"### {heading}", *describe_docstring(companion)]
    return page(parts)


def describe(name, value):
    if value in GIVEN_CLASSES:
        members = [(member_name(value, each), summary(getattr(value, each))) for each in GIVEN_CLASSES[value]]
        return [summary(value), table(["Member", "Meaning"], members)]
    if value is ma.LakehouseComponent:
        fields = [
            (f"`{key}`", f"`{json.dumps(each.default)}`", each.description) for key, each in value.model_fields.items()
        ]
        return [summary(value), table(["Attribute", "Default", "Meaning"], fields)]
    first, *rest = describe_docstring(value)
    if value is ma.Alert:
        return [first, *rest]
    if "TableArguments" in str(inspect.signature(value)):
        rest.append("It also takes the [arguments of every table](#arguments-of-every-table).")
    return [f"```text\n{signature(name, value)}\n```", first, *rest]


def describe_docstring(value):
    """The docstring as Markdown: its paragraphs, its examples as Python blocks, and its parameters as a table."""
    docstring = inspect.getdoc(value)
    text = re.split(r"(?m)^(?:Args|Attributes|Returns|Raises):$", docstring)[0]
    text = re.sub(r"(?<=\n\n)(?: {4}.*(?:\n+|$))+", lambda example: fenced("python", example[0]) + "\n\n", text)
    annotations = typing.get_type_hints(value, localns=vars(dagster_pyspark))
    rows = [
        (f"`{each.arg_name}`", type_names(annotations[each.arg_name]), each.description)
        for each in docstring_parser.parse(docstring, docstring_parser.DocstringStyle.GOOGLE).params
    ]
    return [text.strip(), table(["Name", "Type", "Meaning"], rows)]


def signature(name, value):
    """The call with its defaults. The types are in the table of parameters."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(value).parameters.values()
        if not each.name.startswith("_") and each.annotation is not typing.Never
    ]
    if value is ma.expect_stable:
        return f"ma.{name}(*, {', '.join(f'{key}=…' for key in StableArguments.__annotations__)})"
    call = re.sub(r"<.*?>", "…", f"ma.{name}{inspect.Signature(parameters)}").replace("'", '"')
    return re.sub(r"(.{60,}?,) ", r"\1\n    ", call)  # A line ends after a parameter.


def type_names(annotation):
    """An annotation in short, such as "`str`, `list`" for `str | Sequence[str]`."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return ", ".join(filter(None, map(type_names, arguments)))
    if origin is typing.Literal:
        return ", ".join(f"`{each!r}`".replace("'", '"') for each in arguments)
    if annotation in (typing.Any, types.NoneType):
        return ""
    name = (origin or annotation).__name__
    plain = {"Sequence": "list", "Iterable": "list", "Mapping": "dict", "PathLike": "Path", "Callable": "function"}
    return plain.get(name, name)


def member_name(owner, name):
    member = getattr(owner, name)
    if isinstance(member, property):
        return f"`{name}`"
    required = [key for key, each in inspect.signature(member).parameters.items() if each.default is each.empty]
    return f"`{name}({', '.join(required[1:])})`"


def summary(value):
    return inspect.getdoc(value).split("\n\n")[0]


def cli_page():
    commands = dict(sorted(main.commands.items()))
    uses = Counter(row for command in commands.values() for row in option_rows(command))
    shared = [row for row, count in uses.items() if count >= SHARED_BY]
    index = [(f"[`{name}`](#medallion-{name})", help_paragraphs(command)[0]) for name, command in commands.items()]
    parts = [
        "# Command line",
        NOTICE,
        *help_paragraphs(main),
        "`medallion COMMAND --help` prints the texts of this page, and `medallion --version` the version. A default\n"
        "is in square brackets. [Exit statuses and JSON output](json-output.md) have a page of their own.",
        table(["Command", "What it does"], index),
    ]
    for name, command in commands.items():
        usage = " ".join(command.collect_usage_pieces(click.Context(command)))
        rows = option_rows(command)
        parts += [f"## `medallion {name}`", f"```text\nmedallion {name} {usage}\n```", *help_paragraphs(command)]
        parts.append(table(["Option", "Meaning"], [row for row in rows if row not in shared]))
        if names := [re.search(r"--[\w-]+", row[0])[0] for row in rows if row in shared]:
            listed = ", ".join(f"`{name}`" for name in names)
            parts.append(textwrap.fill(f"[Shared options](#shared-options): {listed}.", 120, break_on_hyphens=False))
    return page([*parts, "## Shared options", table(["Option", "Meaning"], shared)])


def help_paragraphs(command):
    return [
        fenced("sh", paragraph.removeprefix("\b\n")) if paragraph.startswith("\b") else as_markdown(paragraph)
        for paragraph in inspect.cleandoc(command.help).split("\n\n")
    ]


def option_rows(command):
    records = [
        each.get_help_record(click.Context(command)) for each in command.params if isinstance(each, click.Option)
    ]
    return [(choices_apart(name), as_markdown(text)) for name, text in filter(None, records)]


def choices_apart(option):
    """`--format [odcs|html]` without the bars, which would end a table's cell."""
    if match := re.fullmatch(r"(.*) \[(.*\|.*)\]", option):
        return f"`{match[1]}` " + ", ".join(f"`{choice}`" for choice in match[2].split("|"))
    return f"`{option}`"


def as_markdown(help_text):
    """Plain text as Markdown, in which options, variables and words with stars are code."""
    code = r"(`[^`]*`)|((?<![\w-])--\w[\w-]*|\b[A-Z]+_[A-Z_]+\b|[\w.+]*\*[\w*+]*)"
    return re.sub(code, lambda match: match[1] or f"`{match[2]}`", help_text).replace("[", r"\[").replace("]", r"\]")


def fenced(language, code):
    return f"```{language}\n{textwrap.dedent(code).strip()}\n```"


def table(headings, rows):
    if not rows:
        return ""
    lines = [
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |"
        for row in [headings, *rows]
    ]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def page(parts):
    return "\n\n".join(filter(None, parts)) + "\n"


PAGES = {"api.md": api_page, "cli.md": cli_page}

if __name__ == "__main__":
    for file, write in PAGES.items():
        (REFERENCE / file).write_text(write(), encoding="utf-8")
