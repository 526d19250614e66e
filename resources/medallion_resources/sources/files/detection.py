"""Telling the format of a source's files, for a `read_files` that names none."""

import re

from medallion_resources.errors import UnreadableFile
from medallion_resources.sources import archives
from medallion_resources.sources.files.listing import LandedFile

_BY_ENDING = {"jsonl": "json", "ndjson": "json", "tsv": "csv", "txt": "text"}
_BY_ENDING |= {name: name for name in ("csv", "json", "parquet", "avro", "orc", "xlsx")}
_BY_START = {rb"PAR1": "parquet", rb"Obj\x01": "avro", rb"ORC": "orc", rb'\s*(\[\s*)?\{\s*"': "json"}


def format_by_name(name: str) -> str | None:
    """The format that a name such as `a.csv` or `*.json.gz` ends in, if it ends in one."""
    packed_or_plain = name.rpartition(".")[0] if archives.is_packed(name) else name
    _, dot, ending = packed_or_plain.lower().rpartition(".")
    return _BY_ENDING.get(ending) if dot else None


def format_of(file: LandedFile) -> str | None:
    """The format that the file's name tells, or else its first bytes."""
    if by_name := format_by_name(file.key):
        return by_name
    try:
        with file.open() as stream:
            start = stream.read(100)
    except (UnreadableFile, *archives.READ_ERRORS):
        return None
    return next((kind for signature, kind in _BY_START.items() if re.match(signature, start)), None)
