"""The JVM's class-data archive for Spark, which spares each start the parsing and checking of 20,000 classes.

The first run on a machine leaves a process behind that makes it, in about half a minute.
"""

import atexit
import contextlib
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from medallion_resources.pyspark_internals import jars_folder

SWITCH = "MEDALLION_CLASS_ARCHIVE"
_SECONDS_BETWEEN_ATTEMPTS = 24 * 3600


def java_option() -> str:
    """The JVM's option that uses the archive. If there is none yet, it is made once this process has ended."""
    if os.environ.get(SWITCH) == "off":
        return ""
    if archive_path().exists():
        return f'"-XX:SharedArchiveFile={archive_path()}" -Xlog:cds=off -Xlog:cds+dynamic=off'
    _make_at_exit()
    return ""


@functools.cache
def archive_path() -> Path:
    """Where the archive for this Java and these JARs is kept. A JVM ignores an archive that does not fit it."""
    java = (
        Path(os.environ["JAVA_HOME"], "bin/java") if os.environ.get("JAVA_HOME") else Path(shutil.which("java") or "")
    )
    files = [java.resolve(), *sorted(jars_folder().glob("*.jar"))]
    stamps = [(str(file), file.stat().st_mtime_ns) for file in files if file.exists()]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "medallion-assets")
    return cache / f"spark-{hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]}.jsa"


def attempt_path() -> Path:
    """A marker file that exists while the archive is being made, and stays if making it has failed."""
    return archive_path().with_suffix(".attempt")


@functools.cache
def _make_at_exit() -> None:
    def start() -> None:
        with contextlib.suppress(OSError):
            quiet = subprocess.DEVNULL
            subprocess.Popen(
                [sys.executable, "-m", "medallion_resources.make_class_archive"],
                stdin=quiet,
                stdout=quiet,
                stderr=quiet,
                start_new_session=True,
                cwd="/",
            )

    with contextlib.suppress(OSError):
        if time.time() - attempt_path().stat().st_mtime < _SECONDS_BETWEEN_ATTEMPTS:
            return
    atexit.register(start)
