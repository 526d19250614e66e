"""Builds the manual as a site in build/site. Run it with `make docs`.

The pages are written to be read in the repository, so zensical gets a copy in which links to the repository's other
files are plain text. The navigation follows the headings and lists of docs/index.md.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
BUILD = ROOT / "build"

SETTINGS = """
site_name: medallion-assets
theme:
  font: false  # The reader's own fonts, and none from the network.
  features: [content.code.copy, navigation.footer, navigation.top, search.highlight]
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences: [{name: mermaid, class: mermaid, format: pymdownx.superfences.fence_code_format}]
  - toc:
      permalink: true
      slugify: {object: pymdownx.slugs.slugify, kwds: {case: lower}}  # As GitHub makes anchors.
"""


def navigation(index):
    """A section for each heading of the index, with the page that each item of its list starts with."""
    top = [{"Home": "index.md"}]
    part = section = top
    for line in index.splitlines():
        if line.startswith("## "):
            part = section = []
            top.append({line.removeprefix("## "): part})
        elif line.startswith("### "):
            section = []
            part.append({line.removeprefix("### "): section})
        elif link := re.match(r"- \[(.+?)\]\(([\w/-]+\.md)\)", line):
            section.append({link[1].replace("`", ""): link[2]})
    return [entry for entry in top if all(entry.values())]


def for_the_site(page):
    """The page's Markdown, with the links that leave docs/ as plain text."""

    def within_the_site(link):
        text, target = link[1], (page.parent / link[2]).resolve()
        if target.is_relative_to(DOCS.resolve()):
            return link[0]
        path = str(target.relative_to(ROOT.resolve()))
        return f"`{path}`" if text.strip("`") == path else f"{text} (`{path}` in the repository)"

    text = re.sub(r"\[([^\[\]]+)\]\((\.\./[^)#]*)[^)]*\)", within_the_site, page.read_text(encoding="utf-8"))
    # GitHub needs a bar in a table's code to be escaped, and zensical would show the backslash.
    return re.sub(r"(?m)^\|.*", lambda row: re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), row[0]), text)


def build():
    shutil.rmtree(BUILD / "docs", ignore_errors=True)
    shutil.copytree(DOCS, BUILD / "docs")
    for page in DOCS.rglob("*.md"):
        (BUILD / "docs" / page.relative_to(DOCS)).write_text(for_the_site(page), encoding="utf-8")
    nav = navigation((DOCS / "index.md").read_text(encoding="utf-8"))
    (BUILD / "zensical.yml").write_text(SETTINGS + yaml.safe_dump({"nav": nav}), encoding="utf-8")
    zensical = [sys.executable, "-m", "zensical", "build", "--clean", "--strict", "--config-file", "zensical.yml"]
    if status := subprocess.run(zensical, cwd=BUILD).returncode:
        sys.exit(status)
    print("To read the site, run: python3 -m http.server --bind 127.0.0.1 --directory build/site")


if __name__ == "__main__":
    build()
