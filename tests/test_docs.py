"""The manual's links, commands and generated pages are right. tests/manual runs its examples."""

import ast
import inspect
import re
import shlex
import textwrap
from collections import Counter
from urllib.parse import unquote, urlsplit

import click
import pytest

import build_site
import medallion_assets as ma
import write_reference
from manual_pages import DOCS, MARKDOWN, PAGES, ROOT, RUNNABLE_PAGES, blocks_in, commands_in
from medallion_assets.cli.main import main

SOURCE_FOLDERS = ["", "tests", "medallion_assets", "quality", "resources"]
INDEX = DOCS / "index.md"
TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
TOKENS = {page: MARKDOWN.parse(text) for page, text in TEXTS.items()}
# The changelog also describes releases that had other commands and names.
CURRENT_PAGES = [page for page in PAGES if page.name != "CHANGELOG.md"]


def anchors_in(page):
    """The anchors that GitHub gives the page's headings. A heading that comes again gets `-1`, `-2` and so on."""
    seen = Counter()
    for opening, heading in zip(TOKENS[page], TOKENS[page][1:], strict=False):
        if opening.type == "heading_open":
            anchor = write_reference.anchor("".join(part.content for part in heading.children))
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def relative_links_in(page):
    for token in TOKENS[page]:
        for part in token.children or ():
            link = part.attrs.get("href") or part.attrs.get("src")
            if link and not urlsplit(link).scheme:
                yield unquote(link)


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = (page.parent / path).resolve() if path else page
    return target.exists() and (not anchor or target not in TOKENS or anchor in anchors_in(target))


def medallion_commands_in(page):
    """The words after `medallion` in each command of the page's blocks, such as those of a shell or a CI job."""
    for block in blocks_in(TEXTS[page]):
        if block.language in ("text", "python", "mermaid"):
            continue
        scripts = [command.text for command in commands_in(block)] if block.language == "console" else [block.text]
        for script in scripts:
            for found in re.finditer(r"(?m)(?:^|[\s/])medallion +(?=[a-z])", script := script.replace("\\\n", " ")):
                words = shlex.shlex(script[found.end() :], posix=True, punctuation_chars="|&;>\n")
                words.whitespace, words.whitespace_split = " ", True
                yield [*until_the_commands_end(words)]


def until_the_commands_end(words):
    for word in words:
        if word and word[0] in "|&;>\n":
            return
        yield word


def unknown_words(words):
    if words[0] not in main.commands:
        return [words[0]]
    command = main.commands[words[0]]
    options = {name for each in command.get_params(click.Context(command)) for name in each.opts + each.secondary_opts}
    return [word for word in words if re.fullmatch(r"--[a-z-]+(=.*)?", word) and word.partition("=")[0] not in options]


def pages_in(navigation):
    for entry in navigation:
        for value in entry.values():
            yield from pages_in(value) if isinstance(value, list) else [DOCS / value]


def name(page):
    return str(page.relative_to(ROOT))


def test_each_relative_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{name(page)}: {link}" for page in PAGES for link in relative_links_in(page) if not leads_somewhere(page, link)
    ]
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize("link", ["nowhere.md", "reference/cli.md#medallion-fly", "#nowhere"])
def test_a_broken_link_is_noticed(link):
    assert not leads_somewhere(INDEX, link)


def test_the_index_and_so_the_navigation_lists_each_page_once():
    listed = Counter(map(name, pages_in(build_site.navigation(TEXTS[INDEX]))))
    assert listed == Counter(map(name, DOCS.rglob("*.md"))), "Give each page one item in a list of docs/index.md"


def test_the_index_names_the_pages_that_have_examples_which_are_not_run():
    section = TEXTS[INDEX].partition("## Examples that are not run")[2]
    named = {name((DOCS / link).resolve()) for link in re.findall(r"\]\(([^)#]+)", section)}
    skipping = {name(page) for page in RUNNABLE_PAGES if any(block.why_not_run for block in blocks_in(TEXTS[page]))}
    assert named == skipping


def test_each_python_block_parses():
    for page in PAGES:
        for block in blocks_in(TEXTS[page]):
            if block.language == "python":
                # A fragment may end in a decorator, and leave the function to the reader.
                code = re.sub(
                    r"(?m)^(@.*\)(?: +#.*)?)\n(?=\n|\Z)", r"\1\ndef table(): ...\n", textwrap.dedent(block.text)
                )
                assert ast.parse("\n" * block.line + code, name(page)).body


def test_each_command_and_option_in_a_block_exists():
    commands = [(page, words) for page in CURRENT_PAGES for words in medallion_commands_in(page)]
    assert len(commands) > len(main.commands)
    assert [(name(page), words[0], word) for page, words in commands for word in unknown_words(words)] == []


def test_an_unknown_command_or_option_is_noticed():
    assert unknown_words(["fly"]) == ["fly"]
    assert unknown_words(["run", "pipeline.py", "--dry-run", "--wet-run"]) == ["--wet-run"]


def test_each_name_of_the_api_in_a_page_exists():
    used = {(name(page), each) for page in CURRENT_PAGES for each in re.findall(r"\bma\.(\w+)", TEXTS[page])}
    assert used
    assert [(page, each) for page, each in used if each not in ma.__all__] == []


@pytest.mark.parametrize("file", write_reference.PAGES)
def test_the_generated_reference_is_current(file):
    is_current = TEXTS[DOCS / "reference" / file] == write_reference.PAGES[file]()
    assert is_current, f"docs/reference/{file} is out of date. Run `make reference`, also to resolve a merge conflict."


def test_each_parameter_of_the_api_is_described():
    functions = [each for each in map(vars(ma).get, ma.__all__) if inspect.isfunction(each)]
    missing = [
        (function.__name__, key)
        for function in functions
        for key, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        and not key.startswith("_")
        and not re.search(rf"`{key}[`=]|\n +{key}: ", function.__doc__)
    ]
    assert functions
    assert missing == []


def test_each_command_has_an_example_and_each_option_a_help_text():
    assert [key for key, command in main.commands.items() if f"medallion {key} " not in command.help] == []
    options = [each for command in main.commands.values() for each in command.params if isinstance(each, click.Option)]
    assert [option.opts for option in options if not option.help] == []


@pytest.mark.parametrize(
    "page",
    [
        *(f"internals/{page.name}" for page in sorted((DOCS / "internals").glob("*.md"))),
        "reference/sail.md",
        "reference/stores.md",
    ],
)
def test_each_source_path_in_the_page_exists(page):
    paths = re.findall(r"`([a-z]\w*/[\w/]*(?:\.py|/))`", TEXTS[DOCS / page])
    assert paths
    assert [path for path in paths if not any((ROOT / folder / path).exists() for folder in SOURCE_FOLDERS)] == []
