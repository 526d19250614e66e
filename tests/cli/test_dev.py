"""What `medallion dev` does before and around Dagster's servers. tests/slow starts those."""

import json
import os
import socket
import sys

import pytest

from medallion_assets.cli import code_location
from medallion_assets.cli.dev import command
from medallion_assets.cli.serving.edits import Edits, write_listing
from medallion_assets.cli.serving.processes import without_stacks
from medallion_assets.orchestration.in_process.opened import OpenedPipeline

SQL = "CREATE MATERIALIZED VIEW one AS SELECT 1 AS n"


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def test_a_load_error_is_a_short_message_and_nothing_is_started(yard, taken_port):
    result = yard.cli("dev", yard.write("pipeline.py", "import nothing_like_it"), "--port", taken_port)
    assert result.exit_code == 2
    assert result.output == "pipeline.py:1: ModuleNotFoundError: No module named 'nothing_like_it'\n"
    assert not (yard.folder / ".dagster").exists()


def test_a_port_that_is_taken_is_named(yard, taken_port):
    result = yard.cli("dev", yard.write("one.sql", SQL), "--port", taken_port)
    assert result.exit_code == 2
    assert f"The port {taken_port} cannot be used" in result.stderr


def test_a_missing_web_server_says_what_to_install(yard, taken_port, monkeypatch):
    monkeypatch.setitem(sys.modules, "dagster_webserver", None)
    result = yard.cli("dev", yard.write("one.sql", SQL), "--port", taken_port)
    assert "pip install dagster-webserver" in result.stderr


def test_the_commands_lake_wins_over_the_files_own_also_for_sensors(yard, monkeypatch):
    yard.write("one.sql", SQL)
    source = "import medallion_assets as ma\ndefs = ma.definitions(ma.load_sql('one.sql'), lake='own')"
    options = command.make_context("dev", [str(yard.write("dev_lake.py", source)), "--lake", str(yard.lake)]).params
    monkeypatch.setenv(code_location.OPTIONS, json.dumps(options, default=str))
    (project,) = OpenedPipeline(code_location.defs()).projects
    assert project.lake_setting == str(yard.lake)


def test_only_a_change_of_code_counts_as_an_edit(yard):
    edits = Edits(yard.folder)
    yard.land("a.csv", "n\n1\n")
    yard.write(".dagster/dagster.yaml", "")
    query = yard.write("src/one.sql", SQL)
    assert edits.since_last_look() == [query]
    assert edits.since_last_look() == []


def test_a_listed_contract_outside_the_folder_is_watched(yard):
    yard.write("contracts/orders.json", "{}")
    contract, listing = yard.folder / "contracts/orders.json", yard.folder / "listing"
    edits = Edits(yard.folder / "code", listing)
    write_listing(listing, [contract])
    assert edits.since_last_look() == []
    os.utime(contract, (1, 1))
    assert edits.since_last_look() == [contract]


def test_a_failed_run_is_shown_with_its_message_and_without_its_stack():
    message = [b"Failure: silver.orders failed\n", b"  1 of 1 rows broke it.\n", b"\n"]
    stack = [b"Stack Trace:\n", b'  File "plan.py", line 243, in step\n', b"    yield from events\n"]
    later = [b"\n", b"Another message\n", b"  with a detail\n"]
    assert list(without_stacks([*message, *stack, *later])) == [*message, *later]
