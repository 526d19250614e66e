"""A container's limits, laid out as Linux shows them, and flushing a drive on macOS."""

import errno
import fcntl
import os

import pytest

from medallion_resources import machine
from medallion_resources.engines import jvm
from medallion_resources.storage.location import Location

GIB = 2**30
V1 = "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/"
CONTAINERS = {
    "version 2": ("0::/", {"memory.max": 4 * GIB, "cpu.max": "150000 100000"}),
    "version 2, limited by the pod above": (
        "0::/pod/app",
        {
            "pod/memory.max": 4 * GIB,
            "pod/cpu.max": "200000 100000",
            "pod/app/memory.max": "max",
            "pod/app/cpu.max": "max 100000",
        },
    ),
    "version 1, with its group mounted as the top": (
        V1,
        {"memory/memory.limit_in_bytes": 4 * GIB, "cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000},
    ),
}
WITHOUT_LIMITS = {
    "version 2": ("0::/", {"memory.max": "max", "cpu.max": "max 100000"}),
    "version 1": (
        V1,
        {"memory/memory.limit_in_bytes": 2**63 - 4096, "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000},
    ),
    "no cgroups": (None, {}),
}


@pytest.fixture
def on_large_host(yard, monkeypatch):
    """Puts the process into these control groups, on a host with 64 cores and 256 GiB."""

    def enter(memberships, limits):
        if memberships:
            yard.write("cgroup", f"{memberships}\n")
        for name, value in limits.items():
            yard.write(f"groups/{name}", f"{value}\n")
        monkeypatch.setattr(machine, "_MEMBERSHIPS", yard.folder / "cgroup")
        monkeypatch.setattr(machine, "_GROUPS", yard.folder / "groups")
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
        monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": 256 * GIB // 4096}.get)
        monkeypatch.setenv("MEDALLION_CLASS_ARCHIVE", "off")

    return enter


@pytest.mark.parametrize("container", CONTAINERS)
def test_sparks_heap_and_tasks_follow_a_containers_limits(on_large_host, container):
    on_large_host(*CONTAINERS[container])
    settings = jvm._defaults(None, collector="")
    assert settings["spark.driver.memory"] == "1024m"
    assert settings["spark.master"] == "local[2]"
    assert settings["spark.sql.shuffle.partitions"] == "4"


@pytest.mark.parametrize("groups", WITHOUT_LIMITS)
def test_without_limits_the_whole_host_is_used(on_large_host, groups):
    on_large_host(*WITHOUT_LIMITS[groups])
    assert machine.cores() == 64
    assert machine.memory_bytes() == 256 * GIB


@pytest.fixture
def flushes_on_macos(tmp_path, monkeypatch):
    """Syncs a file where F_FULLFSYNC exists and ends with this error, if any. Returns the calls that were made."""

    def sync(error=None):
        calls = []

        def control(_, command):
            calls.append({51: "F_FULLFSYNC"}[command])
            if error:
                raise OSError(error, os.strerror(error))

        with monkeypatch.context() as patch:
            patch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
            patch.setattr(fcntl, "fcntl", control)
            patch.setattr(os, "fsync", lambda _: calls.append("fsync"))
            Location(str(tmp_path)).sync()
        return calls

    return sync


def test_macos_is_asked_to_flush_the_drive(flushes_on_macos):
    assert flushes_on_macos() == ["F_FULLFSYNC"]


def test_a_file_system_without_the_full_flush_gets_fsync(flushes_on_macos):
    assert flushes_on_macos(errno.ENOTSUP) == ["F_FULLFSYNC", "fsync"]


def test_a_drive_that_fails_to_flush_is_an_error(flushes_on_macos):
    with pytest.raises(OSError, match="Input/output error"):
        flushes_on_macos(errno.EIO)
