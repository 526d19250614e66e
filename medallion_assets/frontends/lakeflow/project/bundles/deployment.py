"""The values that a bundle gets only when it is deployed: its user, its workspace paths, its commit and its ids."""

import getpass
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from medallion_assets.frontends.yaml_files import as_list, section

_GIT_COMMANDS = {
    "branch": ["branch", "--show-current"],
    "commit": ["rev-parse", "--verify", "--quiet", "HEAD"],
    "origin_url": ["config", "--get", "remote.origin.url"],
}


def workspace_values(settings: dict[str, Any], root: Path) -> dict[str, Any]:
    """The values of `${workspace.…}`. The user is the one who is logged in here.

    Nothing is uploaded, so `file_path` is the local folder that the CLI would upload.
    """
    written, user = section(settings, "workspace"), getpass.getuser()
    short_name = plain_name(user.partition("@")[0])
    root_path = str(written.get("root_path") or "~/.bundle/${bundle.name}/${bundle.target}")
    root_path = re.sub(r"^~", lambda _: f"/Users/{user}", root_path)
    if re.match(r"/(?!Workspace/|Volumes/)", root_path):
        root_path = f"/Workspace{root_path}"
    synced = [os.path.abspath(root / str(path)) for path in as_list(section(settings, "sync").get("paths"))]
    return {
        "artifact_path": "${workspace.root_path}/artifacts",
        "resource_path": "${workspace.root_path}/resources",
        "state_path": "${workspace.root_path}/state",
        **written,
        "root_path": root_path,
        "file_path": os.path.commonpath([root, *synced]),
        "current_user": {
            "userName": user,
            "displayName": user,
            "short_name": short_name,
            "domain_friendly_name": short_name.replace("_", "-"),
        },
    }


def git_values(root: Path) -> dict[str, str]:
    """The values of `${bundle.git.…}`. They are empty outside a repository, and without git."""
    values = {}
    for name, arguments in _GIT_COMMANDS.items():
        try:
            done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True, check=False)
            values[name] = done.stdout.strip()
        except OSError:
            values[name] = ""
    return values


def add_ids(resources: dict[str, Any]) -> None:
    """Give each resource its `id`, and each volume its `volume_path`.

    The id of a schema or a volume is its full name, as on Databricks. That of a pipeline or a job is its key.
    """
    for kind in ("pipelines", "jobs", "schemas", "volumes"):
        of_kind = section(resources, kind)
        for key in of_kind:
            of_kind[key] = resource = section(of_kind, key)
            # These are substitutions, such as ${resources.schemas.raw.name}, so that they follow a preset's renaming.
            catalog, schema, name = (
                f"${{resources.{kind}.{key}.{part}}}" for part in ("catalog_name", "schema_name", "name")
            )
            if kind == "schemas":
                resource["id"] = f"{catalog}.{name}"
            elif kind == "volumes":
                resource["id"] = f"{catalog}.{schema}.{name}"
                resource["volume_path"] = f"/Volumes/{catalog}/{schema}/{name}"
            else:
                resource["id"] = key


def plain_name(text: str) -> str:
    """The text in lower case, with one `_` between its words: `Ada.Lovelace` gives `ada_lovelace`."""
    return "_".join(re.findall(r"[^\W_]+", text.lower()))
