"""The results of the checks that only a file source has, and the notes on the files that it did not load."""

from collections.abc import Collection, Mapping, Sequence

from medallion_assets.catalog.layout.state_fields import Loads
from medallion_assets.ingest.files.short_files import Shortfalls
from medallion_assets.model import builtin_checks as checks
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import HeldBackFile
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.sources.column_names import clean_name
from medallion_resources.sources.files.listing import Folder, LandedFile
from medallion_resources.sources.files.loading import LoadedFile
from medallion_resources.sources.spark_rules import SparkRules

_MOST_NAMED = 20


def notes(
    loaded: Sequence[LoadedFile], ignored: Mapping[LandedFile, str], waiting: Collection[LandedFile]
) -> list[str]:
    """Return what a run has to tell beside its checks. A reader's notes quote the file, so they belong in no alert."""
    return [
        *_shortened([f"{each.file.shown}: {note}." for each in loaded for note in each.notes]),
        *_shortened([f"{file.shown} is passed over: {reason}." for file, reason in ignored.items()]),
        *_shortened(sorted(f"{file.shown} waits: it may still be being written." for file in waiting)),
    ]


def files_loaded(node: Node, loaded: int, held_back: Sequence[HeldBackFile]) -> CheckResult:
    """The check that no file is held back, that is, left unloaded because something is wrong with it."""
    note = "\n".join(_shortened([f"{each.file} is held back: {each.reason}." for each in held_back]))
    return CheckResult.of(node.checks[checks.FILES_LOADED], loaded + len(held_back), len(held_back), note=note)


def files_distinct(node: Node, loaded: Sequence[LoadedFile], before: Loads) -> CheckResult:
    """The check that no file of this load has the content of a file at another path."""
    first_path_of = {delivery.digest: delivery.key for delivery in reversed([*before.deliveries, *before.withdrawn])}
    notes = []
    for each in loaded:
        if first_path_of.setdefault(each.digest, each.file.key) != each.file.key and each.rows:
            notes.append(
                f"{each.file.shown} has the same content as {first_path_of[each.digest]}, and was loaded as well."
            )
    return CheckResult.of(
        node.checks[checks.FILES_DISTINCT], len(loaded), len(notes), note="\n".join(notes[:_MOST_NAMED])
    )


def records_intact(node: Node, loaded: Sequence[LoadedFile]) -> CheckResult:
    """The check that no row of this load comes from a malformed record, which Spark's mode PERMISSIVE loads."""
    notes = [
        f"Row {each.first_flaw[0]} of {each.file.shown} was loaded as Spark reads it: {each.first_flaw[1]}."
        for each in loaded
        if each.first_flaw
    ]
    rows, flawed = sum(each.rows for each in loaded), sum(each.flawed for each in loaded)
    return CheckResult.of(node.checks[checks.RECORDS_INTACT], rows, flawed, note="\n".join(_shortened(notes)))


def header_matches(node: Node, loaded: Sequence[LoadedFile]) -> CheckResult:
    """The check that the first row of each CSV file agrees with the schema that the read declares."""
    notes = [f"{each.file.shown}: {each.header_mismatch}." for each in loaded if each.header_mismatch]
    return CheckResult.of(
        node.checks[checks.HEADER_MATCHES], len(loaded), len(notes), note="\n".join(_shortened(notes))
    )


def left_out_notes(folder: Folder) -> list[str]:
    """Name the files that Spark would pass over in silence, because of the folder that they are in."""
    if not folder.left_out:
        return []
    key, reason = min(folder.left_out.items())
    return [
        f"Files that are not read: {len(folder.left_out):,}, such as {folder.prefix}{key}: {reason}. "
        "To read all folders, set recursiveFileLookup to true."
    ]


def files_usual_size(node: Node, short: Shortfalls) -> CheckResult:
    """The check that no file of this load has far fewer rows than the recent ones."""
    note = "\n".join(_shortened(short.warnings))
    return CheckResult.of(node.checks[checks.FILES_USUAL_SIZE], short.measured, len(short.warnings), note=note)


def columns_unchanged(
    node: Node, loaded: Sequence[LoadedFile], before: Loads, spark_rules: SparkRules | None
) -> CheckResult:
    """The check that no file of this load has new or missing columns.

    A column is new if the table does not have it, and missing if the file before had it. Only a new column can fail the
    load. The column for the text of malformed records is not one of a file's own.
    """
    added = clean_name(spark_rules.corrupt_column) if spark_rules and spark_rules.corrupt_column else None
    known, previous = set(before.columns), [name for name in before.latest_columns if name != added]
    notes, any_new = [], False
    for each in loaded:
        columns = [name for name in each.columns if name != added]
        if not columns:
            continue
        new = [name for name in columns if known and name not in known]
        missing = [name for name in previous if name not in columns]
        changes = [f"{label}: {', '.join(found)}" for label, found in (("new", new), ("missing", missing)) if found]
        if changes:
            notes.append(f"{each.file.shown} has other columns ({'; '.join(changes)}).")
        any_new |= bool(new)
        known.update(columns)
        previous = columns
    rule = node.checks[checks.COLUMNS_UNCHANGED]
    result = CheckResult.of(rule, len(loaded), len(notes), note="\n".join(notes[:_MOST_NAMED]))
    result.stops &= any_new
    return result


def _shortened(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_NAMED:
        return lines
    return [*lines[:_MOST_NAMED], f"The same goes for {len(lines) - _MOST_NAMED:,} more files."]
