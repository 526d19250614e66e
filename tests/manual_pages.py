"""The manual's Markdown pages, and the fenced blocks in them."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
MARKDOWN = MarkdownIt("commonmark").enable("table")

PAGES = sorted([*DOCS.rglob("*.md"), *ROOT.glob("*.md")])
# The pages whose blocks are run. On all other pages, a block is a fragment.
RUNNABLE_PAGES = [
    page for page in PAGES if page in (ROOT / "README.md", DOCS / "tutorial.md") or page.parent == DOCS / "guides"
]


@dataclass(frozen=True)
class Block:
    """A fenced block. Its marks are the comments right before it, such as `eventually` for `<!-- eventually -->`."""

    line: int
    language: str
    title: str | None
    text: str
    marks: tuple[str, ...]

    @property
    def why_not_run(self):
        return next((mark.removeprefix("not run: ") for mark in self.marks if mark.startswith("not run: ")), None)


@dataclass
class Command:
    """A `$ ` command of a console block, and the lines that are shown below it."""

    line: int
    text: str
    shown: list[str]


def blocks_in(markdown):
    blocks, marks = [], []
    for token in MARKDOWN.parse(markdown):
        if token.type == "html_block":
            marks += [" ".join(mark.split()) for mark in re.findall(r"<!--(.*?)-->", token.content, re.DOTALL)]
            continue
        if token.type == "fence":
            language = token.info.partition(" ")[0]
            title = re.search(r'title="([^"]+)"', token.info)
            blocks.append(Block(token.map[0] + 1, language, title and title[1], token.content, tuple(marks)))
        marks = []
    return blocks


def commands_in(block):
    commands = []
    for number, line in enumerate(block.text.splitlines(), block.line + 1):
        if commands and not commands[-1].shown and _is_unfinished(commands[-1].text):
            commands[-1].text += "\n" + line
        elif line.startswith("$ "):
            commands.append(Command(number, line.removeprefix("$ "), []))
        elif commands:
            commands[-1].shown.append(line)
    return commands


def _is_unfinished(command):
    """Whether bash would ask for another line: after a backslash, or inside quotes or a here-document."""
    return command.endswith("\\") or bool(subprocess.run(["bash", "-n", "-c", command], capture_output=True).stderr)
