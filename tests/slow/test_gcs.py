"""A landing folder on an emulator of Google Cloud Storage."""

import sys

import pytest

import medallion_assets as ma
from medallion_resources.storage.location import Location
from processes import free_port, listening, started, until


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--host=127.0.0.1", f"--port={port}"]
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
    with started([*command, "--in-memory", "--default-bucket=bucket", "--quiet"], cwd=tmp_path):
        until(lambda: listening(port))
        yield Location("gs://bucket")


def test_each_file_is_loaded_once(yard, bucket):
    raw = ma.bronze("raw", ma.Files("gs://bucket/landing/**/*.csv"))
    for number in range(2):
        (bucket / f"landing/dag ø/{number}.csv").write(f"id,town\n{number},Bodø\n".encode())
        yard.update(raw)
    assert yard.update(raw)["bronze.raw"].status == "unchanged"
    assert sorted(yard.rows("bronze.raw", "id town")) == [("0", "Bodø"), ("1", "Bodø")]
