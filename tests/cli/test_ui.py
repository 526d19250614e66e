"""What `medallion ui` refuses before it serves anything. tests/slow starts its server."""

import socket

import pytest

from medallion_assets.orchestration.in_process.opening import LakeflowOptions, open_pipeline

PROXY = ["--proxy-url", "https://data.test/quality"]


@pytest.mark.parametrize(
    ("options", "secret", "message"),
    [
        (["--host", "0.0.0.0"], "s" * 32, "--host, --reader and --decider need --proxy-url"),
        (["--decider", "ann"], "s" * 32, "--host, --reader and --decider need --proxy-url"),
        ([*PROXY, "--host", "0.0.0.0", "--decider", "ann"], "", "needs a secret of at least 32 characters"),
        ([*PROXY, "--decider", "ann"], "short", "needs a secret of at least 32 characters"),
        (PROXY, "s" * 32, "Name at least one --reader or --decider"),
        ([*PROXY, "--reader", "bo", "--show-sensitive"], "s" * 32, "--show-sensitive is for deciders only"),
        (["--proxy-url", "data.test", "--decider", "ann"], "s" * 32, "starts with http:// or https://"),
    ],
)
def test_unsafe_settings_are_refused_before_anything_listens(yard, monkeypatch, options, secret, message):
    monkeypatch.setenv("MEDALLION_UI_PROXY_SECRET", secret)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It has listened"))
    result = yard.cli("ui", "pipeline.py", *options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_port_that_is_taken_is_named(yard):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = yard.cli("ui", "pipeline.py", "--port", taken.getsockname()[1])
    assert result.exit_code == 2
    assert "cannot be used (Address already in use). Choose another with --port." in result.stderr


def test_a_module_outside_the_pipelines_folder_counts_as_its_code(yard, monkeypatch):
    rules = yard.write("common/rules_of_all.py", "LIMIT = 1")
    monkeypatch.syspath_prepend(rules.parent)
    source = """
        import medallion_assets as ma, rules_of_all
        defs = ma.definitions([ma.bronze("raw", ma.Files("landing", "csv"))])
    """
    assert rules in open_pipeline(yard.write("own/uses_rules.py", source), LakeflowOptions()).code_files
