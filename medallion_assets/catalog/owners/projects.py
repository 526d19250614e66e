"""The project that a pipeline's file is a part of: its git repository, or the package of its pyproject.toml.

Both are the same in every clone and container image of the project, wherever that is put.
"""

import functools
import subprocess
import tomllib
from pathlib import Path

_REPOSITORY, _PACKAGE = ".git", "pyproject.toml"
_GIT_SECONDS = 20


def project_root(path: Path) -> Path | None:
    """The folder of the package that has this path, or else that of its repository."""
    return _nearest_folder_with(_PACKAGE, path) or _nearest_folder_with(_REPOSITORY, path)


def place_in_repository(path: Path) -> str | None:
    """The repository's first commit and the path from its root, as in `3f2a…:etl/pipeline.py`. None if unknown."""
    root = _nearest_folder_with(_REPOSITORY, path)
    commit = _first_commit(root) if root else None
    return f"{commit}:{path.relative_to(root)}" if root and commit else None


def place_in_package(path: Path) -> str | None:
    """The package's name and the path from its root, as in `sales:etl/pipeline.py`. None if unknown."""
    root = _nearest_folder_with(_PACKAGE, path)
    if root is None:
        return None
    try:
        name = tomllib.loads((root / _PACKAGE).read_text(encoding="utf-8"))["project"]["name"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return f"{name}:{path.relative_to(root)}"


def _nearest_folder_with(name: str, path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if (folder / name).exists()), None)


@functools.cache
def _first_commit(repository: Path) -> str | None:
    """None if git is not installed, or the repository has no commit, or is a shallow clone that lacks its first."""

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(repository), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=_GIT_SECONDS).stdout.strip()

    try:
        if git("rev-parse", "--is-shallow-repository") == "true":
            return None
        return git("rev-list", "--first-parent", "--max-parents=0", "HEAD")
    except (OSError, subprocess.SubprocessError):
        return None
