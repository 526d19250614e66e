"""Keeping the texts that did not convert out of a table's own files.

If a type rule only warns, a row with `unknown` in a number column is published with NULL there. Its staged file still
has that text in a hidden column, from which the warning's hint is made. The text is no part of the published row, so it
is cleared before the file becomes the table's own.
"""

from typing import Any

import pyarrow as pa

from medallion_assets.update.validation.staging import UNCONVERTED
from medallion_assets.update.validation.validated_rows import StagedRows
from medallion_resources.delta.copy_on_write import stage_copies
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.update import Update


def publishable_files(update: Update, staged: StagedRows) -> list[StagedFile]:
    """The files of the kept rows. In the place of one that has unconverted texts is a copy without them."""
    rules = staged.validated.rule_results.rules
    if not any(rule.converted_column is not None and rule.action == "warn" for rule in rules):
        return staged.kept
    with_texts = [file for file in staged.kept if has_unconverted_texts(file)]
    copies = stage_copies(update, with_texts, lambda file: map(without_unconverted_texts, file.batches()))
    copy_of = {file.location: copy for file, (copy,) in zip(with_texts, copies, strict=True)}
    return [copy_of.get(file.location, file) for file in staged.kept]


def has_unconverted_texts(file: StagedFile) -> bool:
    return file.nulls(UNCONVERTED) < file.rows


def without_unconverted_texts(rows: Any) -> Any:
    """An Arrow batch with NULL in place of the texts. The column stays, so that a table's files have the same ones."""
    position = rows.schema.get_field_index(UNCONVERTED)
    if position < 0:
        return rows
    field = rows.schema.field(position)
    return rows.set_column(position, field, pa.nulls(len(rows), field.type))
