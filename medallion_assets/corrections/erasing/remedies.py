"""Telling a person what is left of erased rows, and who has to do what about it."""

from collections.abc import Sequence
from dataclasses import dataclass

from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.lineage.unfinished_erasures import Remainder, stores_left
from medallion_assets.catalog.owners.ownership import describe_owner, other_owner
from medallion_assets.model.graph import Pipeline
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.folders import drop_command


class UnfinishedErasure(Exception):
    """Erased rows are still stored somewhere in the lake. The message says where, and quotes no row."""

    def __init__(self, remedies: Sequence["Remedy"]) -> None:
        lines = "".join(f"\n  {each.table}: {each.text}" for each in remedies)
        super().__init__(f"The erasure is not finished.{lines}\nThen give this command again, until it exits with 0.")


@dataclass(frozen=True)
class Remedy:
    """A table that still has erased values, with a `text` that says why, and what to do."""

    table: str
    text: str


def remedies_for(lake: Lake, pipeline: Pipeline, remainders: Sequence[Remainder]) -> list[Remedy]:
    """The remedies, as they are for a person who runs this pipeline."""
    return list(dict.fromkeys(Remedy(each.table, _text(lake, pipeline, each)) for each in remainders))


def _text(lake: Lake, pipeline: Pipeline, remainder: Remainder) -> str:
    """Why the remainder's table still has erased values, and what to do. It is printed after the table's name."""
    table, source = remainder.table, remainder.source
    owner = other_owner(lake, pipeline, table)
    who = f"It belongs to {describe_owner(lake.record, owner)}. " if owner else ""
    match remainder.problem:
        case "is_unreadable":
            return f"it cannot be read, and may have rows that were erased from {source}. {who}Restore it, or drop it."
        case "is_copy":
            return f"medallion sql made it from rows that were erased from {source}. {_drop(lake, table)}"
        case "left_stores":
            return f"it was dropped, but its held or fixed rows are still stored. {who}{_drop(lake, table)}"
        case "loaded_same_files":
            command = f"medallion erase PIPELINE {table}, with the same --where"
            return f"it has loaded the same files, and has such rows too. {who}Run {command}."
        case "has_rows_of_same_files":
            return f"it was made from {source}, which has loaded the same files. Erase from that table first."
        case "has_rows_of_dropped_table":
            problem = f"it was made from {source}, which had loaded the same files, and was dropped."
            return f"{problem} {who}{_drop(lake, table)}"
    # The table has yet to apply the erasure, or to delete its old versions. Its next update does both.
    subject = "it still has" if remainder.problem == "has_rows" else "its old versions still have"
    problem = f"{subject} rows that were erased from {source}."
    if owner:
        return f"{problem} {who}That pipeline has to run. If it no longer defines the table, drop the table."
    if table in pipeline.nodes:
        return f"{problem} Run the pipeline, and mend what stops this table or what it waits for."
    if Lineage(lake).entry(table).owner:
        keep = "Define it again, or declare the table that it was renamed to, and run."
        return f"{problem} This pipeline no longer defines it. {keep} Or: {_drop(lake, table)}"
    return f"{problem} Run the pipeline that defines it. If none does: {_drop(lake, table)}"


def _drop(lake: Lake, table: str) -> str:
    return f"Drop it with {drop_command(lake.root, *map(lake.names.full_name, stores_left(lake, table)))}"
