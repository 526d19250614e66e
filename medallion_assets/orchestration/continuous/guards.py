"""Guards as a continuous run sees them. A guard is a blocking asset check of the user's own.

Other runs evaluate the guards. While such a run downloads files and has yet to check them, the continuous run must not
load those files.
"""

from collections.abc import Collection

import dagster as dg

from medallion_assets.model.node import Node
from medallion_assets.orchestration.assets.user_assets import UserAssetsInDagster
from medallion_assets.orchestration.automation.busy import busy_assets
from medallion_assets.service.project import Project


class UserAssetsBesideRun:
    """The service's `UserAssets`, where a guard also holds tables back while another run is about to evaluate it."""

    def __init__(self, project: Project, instance: dg.DagsterInstance, user_assets: UserAssetsInDagster) -> None:
        self._project = project
        self._instance = instance
        self._user_assets = user_assets

    def guard_in_the_way(self, node: Node) -> str | None:
        if not self._user_assets.guards_before(node):
            return None
        # In this order, a guard that fails between the two questions is still seen.
        about_to_run = self._user_assets.guard_about_to_run(node, busy_assets(self._project, self._instance))
        return about_to_run or self._user_assets.guard_in_the_way(node)

    def upstream_versions(self, node: Node) -> str:
        return self._user_assets.upstream_versions(node)

    def guard_on(self, node: Node) -> str | None:
        return self._user_assets.guard_on(node)

    def made_tables(self) -> Collection[str]:
        return self._user_assets.made_tables()
