"""Azurite, Microsoft's emulator of Azure's storage, on loopback."""

import base64
import contextlib
import subprocess
import sys
from pathlib import Path

import pytest

from medallion_resources.storage.location import Location
from processes import free_port, listening, started, until

PACKAGE = "azurite@3.35.0"  # The last one that runs on Node.js 20.
KEY = base64.b64encode(b"s3cr3t-for-tests").decode()
CONTAINER = "abfss://lake@toads.dfs.core.windows.net"
# Azure lists blobs and folders in one order, which Hadoop relies on. Azurite lists the blobs of a page first.
SPARK_CONFIG = {"spark.hadoop.fs.azure.list.max.results": "1"}


def _installed():
    home = Path(sys.prefix) / PACKAGE
    program = home / "node_modules/.bin/azurite-blob"
    if not program.exists():
        subprocess.run(["npm", "install", "--prefix", home, "--no-audit", "--no-fund", "--silent", PACKAGE], check=True)
    return program


@contextlib.contextmanager
def serving():
    """Yields the container `lake` of an account that this process and its children are set to use."""
    port = free_port()
    command = [_installed(), "--blobHost", "127.0.0.1", "--blobPort", port, "--inMemoryPersistence"]
    command += ["--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    with started(command, {"AZURITE_ACCOUNTS": f"toads:{KEY}"}), pytest.MonkeyPatch.context() as patch:
        patch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "toads")
        patch.setenv("AZURE_STORAGE_ACCOUNT_KEY", KEY)
        patch.setenv("AZURE_STORAGE_ENDPOINT", f"http://127.0.0.1:{port}/toads")
        patch.setenv("AZURE_ALLOW_HTTP", "true")
        # Azurite cannot start a listing from a given name, and this has delta-rs do without.
        patch.setenv("AZURE_STORAGE_USE_EMULATOR", "true")
        patch.setenv("AZURITE_BLOB_STORAGE_URL", f"http://127.0.0.1:{port}")
        until(lambda: listening(port))
        container = Location(CONTAINER)
        container.filesystem.create_dir(container.path)
        yield container
