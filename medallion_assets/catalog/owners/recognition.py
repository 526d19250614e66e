"""Recognising a running pipeline as one that the lake's record knows.

A pipeline with a name of its own is known by that name. One with the default name has no id, and nothing is written
into its project. It is compared with the deployments in the record, and is the same pipeline in the cases listed here.
In any other case it is another pipeline: a wrong refusal is put right by one command, while a wrong match would let two
pipelines overwrite each other's tables.
"""

import os
import re
from collections.abc import Callable, Set
from dataclasses import dataclass
from pathlib import Path

from medallion_assets.catalog.owners.deployments import is_same_deployment, with_project
from medallion_resources.delta.layout.record import Deployment, LakeRecord, PipelineRecord

# A folder that is named after a release: 42, v1.4.2, release-17, 20270102T1200 or a commit's hash.
_RELEASE = re.compile(r"(v|(release|build|deploy)[-_]?)?\d[\d._T-]*|(?=.*\d)[0-9a-f]{7,40}")


def recognise(
    record: LakeRecord, today: Deployment, imported: Set[str], has_own_files: Callable[[], bool]
) -> str | None:
    """The id of the pipeline that `today` is a deployment of, or None if the lake does not know that pipeline.

    `imported` are the tables that it takes from code outside its own folder. `has_own_files` tells whether its
    landed files are others than the stored tables have loaded. That reads the files, so it is only asked of a copy.
    """
    for pipeline_id, known in record.pipelines.items():
        if today.name and today.name == known.latest.name:
            return pipeline_id
    for pipeline_id, known in record.pipelines.items():
        if any(is_same_deployment(today, each) for each in known.deployments):
            return pipeline_id

    today = with_project(today)
    matches = [
        each for each, known in record.pipelines.items() if _is_same_pipeline(known, today, imported, has_own_files)
    ]

    def likelihood(pipeline_id: str) -> tuple[bool, int]:
        """The best match owns some of today's tables and ran from today's path. Failing that, it owns the most."""
        owned = sum(name in record.tables and record.tables[name].owner == pipeline_id for name in today.tables)
        return owned > 0 and record.pipelines[pipeline_id].latest.path == today.path, owned

    return max(matches, key=likelihood, default=None)


def _is_same_pipeline(
    known: PipelineRecord, today: Deployment, imported: Set[str], has_own_files: Callable[[], bool]
) -> bool:
    # Each target has its own tables, so the deployments of today's target are the ones to compare with.
    earlier = [each for each in known.deployments if each.target == today.target] or known.deployments
    comparisons = [_Comparison(each, today, imported) for each in earlier]
    latest = comparisons[-1]
    if known.latest.name or today.name:
        return latest.is_renamed
    if latest.is_edited_in_place or any(each.is_redeployed for each in comparisons):
        return True
    if latest.is_edited_copy or any(each.is_copy for each in comparisons):
        return not has_own_files()
    return latest.is_moved and not any(os.path.exists(each.path) for each in known.deployments)


@dataclass(frozen=True)
class _Comparison:
    """An earlier deployment beside today's. Each public property is a case in which both are of one pipeline."""

    earlier: Deployment
    today: Deployment
    imported: Set[str]

    @property
    def is_edited_in_place(self) -> bool:
        """The same file on the same machine, however much it was edited."""
        is_same_file = (self.earlier.host, self.earlier.path) == (self.today.host, self.today.path)
        return is_same_file and not self._is_other_project

    @property
    def is_copy(self) -> bool:
        """The same tables with the same inputs and queries, wherever they are defined."""
        return self.earlier.tables == self.today.tables

    @property
    def is_redeployed(self) -> bool:
        """The same file in another container, release or clone, which still has at least half of its tables."""
        return self._is_in_same_place and self._is_half_or_more(self._kept)

    @property
    def is_moved(self) -> bool:
        """The earlier file is gone from this machine, and at least half of its tables read what they did."""
        is_gone = self.earlier.host == self.today.host and not os.path.exists(self.earlier.path)
        return is_gone and self._is_half_or_more(self._with_same_inputs)

    @property
    def is_edited_copy(self) -> bool:
        """A file of the same name in another folder, which has most of the tables, and has changed none of them.

        With another query for one table, it could as well be another team's project that began as a copy.
        """
        if any(self.earlier.tables[name] != self.today.tables[name] for name in self._kept):
            return False
        earlier, today = Path(self.earlier.path), Path(self.today.path)
        is_named_alike = earlier.name == today.name or today.is_dir()
        is_elsewhere_in_project = earlier != today and self._is_other_project
        return is_named_alike and not is_elsewhere_in_project and self._is_mostly_unchanged(self.imported)

    @property
    def is_renamed(self) -> bool:
        """The same file with another `name=`. Since one file can define two pipelines, its tables have to agree too."""
        if self.earlier.name and self.today.name:
            return self._is_in_same_place and self._is_mostly_unchanged(set())
        return self._is_in_same_place and self._is_half_or_more(self._with_same_inputs)

    @property
    def _is_in_same_place(self) -> bool:
        """Whether both have the same path: in their project, or on their machines but for the number of a release."""
        agreements = self._project_agreements
        if agreements and all(agreements):
            return True
        earlier, today = Path(self.earlier.path).parts, Path(self.today.path).parts
        if self.earlier.path == self.today.path:
            return not self._is_other_project
        if len(earlier) != len(today):
            return False
        differing = [pair for pair in zip(earlier, today, strict=True) if pair[0] != pair[1]]
        return len(differing) == 1 and all(map(_RELEASE.fullmatch, differing[0]))

    @property
    def _project_agreements(self) -> list[bool]:
        """Whether both are at the same place in the same repository, and in the same package, as far as is known."""
        earlier, today = self.earlier, self.today
        pairs = [(earlier.in_repository, today.in_repository), (earlier.in_package, today.in_package)]
        return [one == other for one, other in pairs if one and other]

    @property
    def _is_other_project(self) -> bool:
        return bool(self._project_agreements) and not any(self._project_agreements)

    @property
    def _kept(self) -> set[str]:
        return self.earlier.tables.keys() & self.today.tables.keys()

    @property
    def _with_same_inputs(self) -> set[str]:
        return {name for name in self._kept if self.earlier.tables[name].inputs == self.today.tables[name].inputs}

    def _is_half_or_more(self, tables: Set[str]) -> bool:
        """Whether these tables are at least half of those that the earlier deployment had."""
        return 2 * len(tables) >= len(self.earlier.tables)

    def _is_mostly_unchanged(self, ignored: Set[str]) -> bool:
        """Whether all earlier tables are unchanged, or else more than half of them, with a query among those.

        Bronze tables alone say too little: two pipelines may well load the same files, and do other things with them.
        """
        earlier = {name: digests for name, digests in self.earlier.tables.items() if name not in ignored}
        unchanged = [digests for name, digests in earlier.items() if self.today.tables.get(name) == digests]
        if earlier and len(unchanged) == len(earlier):
            return True
        return 2 * len(unchanged) > len(earlier) and any(each.query for each in unchanged)
