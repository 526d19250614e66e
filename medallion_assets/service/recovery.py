"""What a person asks to be done to a table, as one value that the command line and a job's form both make."""

from dataclasses import dataclass, field
from typing import Any, Self

from medallion_assets.catalog.decisions import Signature
from medallion_assets.corrections.dismiss import dismiss
from medallion_assets.corrections.erase import erase
from medallion_assets.corrections.fix import Fix, export, fix, undo_fix
from medallion_assets.corrections.replay import replay
from medallion_assets.corrections.withdraw import Withdrawal, withdraw
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Operation, Outcome
from medallion_assets.model.run import Run
from medallion_assets.service.refresh import refresh
from medallion_quality.errors import DefinitionError


@dataclass(frozen=True)
class Recovery:
    """An operation on some `tables`, after which those downstream are refreshed, or else those in `only`.

    The other fields are the options of the command that is named as the operation is.
    """

    operation: Operation
    tables: list[str]
    file: str = ""
    dry_run: bool = False
    only: list[str] = field(default_factory=list)
    replace: str = ""
    undo: bool = False
    rebuild: bool = False
    where: str = ""
    assignments: list[str] = field(default_factory=list)
    export: str = ""
    sheet: str = ""
    reason: str = ""
    by: str = ""

    @classmethod
    def replay(cls, pipeline: Pipeline, table: str, dry_run: bool) -> Self:
        return cls("replay", [pipeline.find(table).name], dry_run=dry_run)

    @classmethod
    def withdrawal(cls, pipeline: Pipeline, table: str, file: str, **options: Any) -> Self:
        recovery = cls("withdraw", [_loader(pipeline, table, "Withdraw")], file, **options)
        if recovery.undo and recovery.replace:
            raise DefinitionError("Give either --replace or --undo.")
        return recovery

    @classmethod
    def erasure(cls, pipeline: Pipeline, table: str, **options: Any) -> Self:
        return cls("erase", [_loader(pipeline, table, "Erase")], **options)._justified()

    @classmethod
    def dismissal(cls, pipeline: Pipeline, table: str, **options: Any) -> Self:
        return cls("dismiss", [pipeline.find(table).name], **options)._justified()

    @classmethod
    def fixing(cls, pipeline: Pipeline, table: str, **options: Any) -> Self:
        recovery = cls("fix", [pipeline.find(table).name], **options)
        if sum(map(bool, (recovery.assignments, recovery.export, recovery.sheet, recovery.undo))) != 1:
            raise DefinitionError("Give one of --set, --export, --from and --undo.")
        if recovery.sheet and recovery.where:
            raise DefinitionError("--from takes no --where. Leave out of the sheet the rows that are not to be fixed.")
        return recovery if recovery.export else recovery._justified()

    @property
    def runs_on_a_copy(self) -> bool:
        """Whether it is done on a copy of the tables. A replay can count without one."""
        return self.dry_run and self.operation != "replay"

    @property
    def passes_obstacles(self) -> bool:
        """Whether it is done also while something upstream has failed. It may be what mends that."""
        return self.operation in ("withdraw", "erase", "dismiss") or bool(self.export)

    def scope(self, pipeline: Pipeline) -> list[str]:
        if self.only:
            return [name for name in pipeline.nodes if name in (*self.only, *self.tables)]
        changes_nothing = self.export or (self.dry_run and not self.runs_on_a_copy)
        return self.tables if changes_nothing else pipeline.downstream(self.tables)

    def apply(self, run: Run, node: Node, upstream_assets: str) -> Outcome:
        signature = Signature(self.reason, self.by)
        match self.operation if node.name in self.tables else "refresh":
            case "replay":
                return replay(run, node, self.dry_run)
            case "withdraw":
                return withdraw(run, node, Withdrawal(self.file, self.replace, self.undo, self.rebuild, signature))
            case "erase":
                return erase(run, node, self.where, signature, self.rebuild)
            case "dismiss":
                return dismiss(run, node, self.where, signature, self.undo)
            case "fix" if self.export:
                return export(run, node, self.export, self.where)
            case "fix" if self.undo:
                return undo_fix(run, node, self.where, signature, self.rebuild)
            case "fix":
                return fix(run, node, Fix(self.where, self.assignments, self.sheet, signature))
            case operation:
                return refresh(run, node, operation == "full_refresh", upstream_assets)

    def _justified(self) -> Self:
        if not (self.where.strip() or self.sheet):
            raise DefinitionError("Say which rows, with --where. For all of them, that is --where TRUE.")
        if not self.reason.strip():
            raise DefinitionError("Say why, with --reason. It is kept in the record.")
        return self


def _loader(pipeline: Pipeline, table: str, verb: str) -> str:
    """A SQL table that reads files is, to its author, the one that loaded them."""
    node = pipeline.find(table)
    readers = {node.name, *(view.name for view in node.views)}
    loaders = [n for n in pipeline.bronze if n == node.name or pipeline.nodes[n].table.loads_for in readers]
    if len(loaders) != 1:
        raise DefinitionError(f"{node.name} loads no files. {verb} from one that does: {', '.join(pipeline.bronze)}.")
    return loaders[0]
