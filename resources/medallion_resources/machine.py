"""The cores and the memory that this process may use: the machine's, or less if a container limits them.

Linux enforces a container's limits through control groups (cgroups), while `os.cpu_count` and `os.sysconf` go on
reporting the whole host. A group is a folder, and the limits of every group above it apply too.
"""

import math
import os
from pathlib import Path

_MEMBERSHIPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def cores() -> int:
    """The cores that the process can keep busy. A quota of one and a half counts as two."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _own_groups("cpu"):
        # Version 2 of cgroups has the quota and its period in one file, and version 1 in two.
        quota = _numbers(group / "cpu.max") + _numbers(group / "cpu.cfs_quota_us")
        period = _numbers(group / "cpu.cfs_period_us") or quota[1:]
        if quota and period:
            limits.append(math.ceil(quota[0] / period[0]))
    return min(limits)


def memory_bytes() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for group in _own_groups("memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def _own_groups(controller: str) -> list[Path]:
    """The folders of the process's group and of those above it.

    A container may be told its group's path on the host, and yet have that group mounted as the top folder. The folders
    below the top then do not exist.
    """
    groups = []
    for line in _text(_MEMBERSHIPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        top = _GROUPS / controller if controllers else _GROUPS  # Version 2 names no controllers.
        own = Path(path.lstrip("/"))
        groups += [top / each for each in (own, *own.parents)]
    return groups


def _numbers(file: Path) -> list[int]:
    """The numbers in a file of limits. There are none if it is missing, or says `max` or `-1` for no limit."""
    words = _text(file).split()
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
