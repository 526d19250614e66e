"""Following a page from top to bottom, as its reader would.

| Block                    | What is done                                                                            |
|--------------------------|-----------------------------------------------------------------------------------------|
| any, with title="a/b.py" | The file is written.                                                                    |
| diff title="a/b.py"      | The lines with a space or `-` are replaced by those with a space or `+`.                |
| console                  | Each `$ ` command is run, and must print the lines below it. `…` stands for anything.   |
| python                   | It is run as a script. If the next block is `text`, the script must print those lines.  |
| mermaid                  | Nothing.                                                                                |

A comment before a block changes what is done:

| Comment                  | Effect                                                                                  |
|--------------------------|-----------------------------------------------------------------------------------------|
| <!-- exits with 1 -->    | The block's last command must have this exit status, and not 0.                         |
| <!-- keeps running -->   | The block's last command runs until the end of the page. Its lines are waited for.      |
| <!-- eventually -->      | Each command is repeated until it prints its lines.                                     |
| <!-- not run: reason --> | The block is skipped. docs/index.md must tell the reader.                               |

Every port that the page names is replaced by a free one. A file's path starts at the folder that the last `cd` chose.
"""

import contextlib
import re
import socket
import sys
import time

from manual_pages import Command, blocks_in, commands_in
from medallion_assets.cli.ui import DEFAULT_PORT as UI_PORT
from terminal import Terminal

DAGSTER_PORT = 3000
KNOWN_MARK = r"exits with \d+|keeps running|eventually|not run: .+"
PORT = r"(--port[ =]|--ui-port[ =]|localhost:|127\.0\.0\.1:)(\d{4,5})\b"


class ExampleFailed(Exception):
    """An example does not do what the page shows."""


def follow(page, folder, seconds=180, ports=None):
    """Run the page's blocks in a new folder below `folder`. `seconds` is the time that one command may take.

    `ports` has the real port of each server that the page expects to be running, by the port that the page names.
    """
    (folder / "work").mkdir()
    with contextlib.closing(Terminal(folder / "work", scratch=folder)) as terminal:
        Reader(page, terminal, seconds, ports or {}).follow()


class Reader:
    """Does what the blocks of one page say."""

    def __init__(self, page, terminal, seconds, ports):
        self.page = page
        self.terminal = terminal
        self.seconds = seconds
        self.ports = dict(ports)

    def follow(self):
        blocks = blocks_in(re.sub(PORT, self.with_free_port, self.page.read_text(encoding="utf-8")))
        while blocks:
            block = blocks.pop(0)
            output = blocks.pop(0).text if is_script(block) and blocks and is_output(blocks[0]) else ""
            for mark in block.marks:
                if not re.fullmatch(KNOWN_MARK, mark):
                    self.fail(block.line, f"The comment '{mark}' is not one of: {KNOWN_MARK}")
            if block.why_not_run or block.language == "mermaid":
                continue
            if block.title and block.language == "diff":
                self.edit_file(block)
            elif block.title:
                self.write_file(block)
            elif is_script(block):
                self.run_script(block, output)
            elif block.language == "console" and block.text.startswith("$ "):
                self.run_commands(block)
            else:
                self.fail(block.line, "This block is neither run nor marked with <!-- not run: the reason -->.")

    def write_file(self, block):
        file = self.terminal.folder / block.title
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(block.text, encoding="utf-8")

    def edit_file(self, block):
        file = self.terminal.folder / block.title
        if not file.is_file():
            self.fail(block.line, f"There is no file {block.title} to edit.")
        text = "\n" + file.read_text(encoding="utf-8")
        for hunk in filter(None, re.split(r"(?m)^@@.*\n", block.text)):
            old = "\n" + "".join(f"{line[1:]}\n" for line in hunk.splitlines() if not line.startswith("+"))
            new = "\n" + "".join(f"{line[1:]}\n" for line in hunk.splitlines() if not line.startswith("-"))
            if text.count(old) != 1:
                self.fail(block.line, f"These lines occur {text.count(old)} times in {block.title}:{old}", text)
            text = text.replace(old, new)
        file.write_text(text[1:], encoding="utf-8")

    def run_script(self, block, output):
        script = self.terminal.folder / "example_script.py"
        script.write_text(block.text, encoding="utf-8")
        command = Command(block.line, f"'{sys.executable}' {script.name}", output.splitlines())
        self.run(command, exit_status(block), repeats="eventually" in block.marks)
        script.unlink()

    def run_commands(self, block):
        *others, last = commands_in(block)
        repeats = "eventually" in block.marks
        for command in others:
            self.run(command, 0, repeats)
        if "keeps running" in block.marks:
            self.start(last)
        else:
            self.run(last, exit_status(block), repeats)

    def run(self, command, status, repeats):
        if re.search(r"(?<![&>|])&(?![&>\w])", re.sub(r"'[^']*'|\"[^\"]*\"", "", command.text)):
            self.fail(command.line, "Nothing would stop a command with `&`. Mark it with <!-- keeps running -->.")
        deadline = time.monotonic() + self.seconds
        while True:
            done = self.terminal.run(self.with_own_ports(command.text), self.seconds)
            if done.process.returncode != status:
                problem = f"exited with {done.process.returncode}, and not with {status}"
            elif line := first_missing(command.shown, done.output):
                problem = f"did not print: {line}"
            else:
                return
            if not repeats or time.monotonic() > deadline:
                self.fail(command.line, f"$ {command.text}\n{problem}", done.output)
            time.sleep(1)

    def start(self, command):
        deadline = time.monotonic() + self.seconds
        started = self.terminal.start(self.with_own_ports(command.text))
        while line := first_missing(command.shown, started.output):
            if started.process.poll() is not None or time.monotonic() > deadline:
                self.fail(command.line, f"$ {command.text}\ndid not print: {line}", started.output)
            time.sleep(0.2)

    def with_own_ports(self, command):
        """The command, with free ports in place of those that `medallion ui` and `medallion dev` take by default."""
        defaults = [("ui", "--port", UI_PORT), ("dev", "--port", DAGSTER_PORT), ("dev", "--ui-port", UI_PORT)]
        for name, option, port in defaults:
            if option not in command:
                command = re.sub(rf"\bmedallion {name}\b", rf"\g<0> {option} {self.free_port(port)}", command)
        return command

    def with_free_port(self, match):
        return f"{match[1]}{self.free_port(int(match[2]))}"

    def free_port(self, printed):
        """The free port that stands for this port throughout the page."""
        if printed not in self.ports:
            with socket.create_server(("127.0.0.1", 0)) as server:
                self.ports[printed] = server.getsockname()[1]
        return self.ports[printed]

    def fail(self, line, problem, found=None):
        message = f"{self.page}:{line}: {problem}"
        raise ExampleFailed(message if found is None else f"{message}\n--- what was found instead ---\n{found}")


def is_script(block):
    return block.language == "python" and not block.title


def is_output(block):
    return block.language == "text" and not block.title and not block.marks


def exit_status(block):
    return next((int(mark.split()[-1]) for mark in block.marks if mark.startswith("exits with")), 0)


def first_missing(shown, output):
    """The first of the lines shown that the output does not have in its turn, as whole words with any spacing."""
    output = " ".join(output.split())
    position = 0
    for line in filter(str.strip, shown):
        parts = [re.escape(" ".join(part.split())) for part in line.split("…")]
        start, end = r"(?<!\S)" if parts[0] else "", r"(?!\S)" if parts[-1] else ""
        found = re.compile(start + ".*?".join(parts) + end).search(output, position)
        if not found:
            return line.strip()
        position = found.end()
    return None
