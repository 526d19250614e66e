"""The format `text`: each line is a record, with the one column `value`."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import IO

import pyarrow as pa

from medallion_resources.errors import LineTooLong
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats import text
from medallion_resources.sources.formats.records import Records, record_too_long


def read(stream: IO[bytes], source: FileSettings, columns: Collection[str]) -> Iterator[Records]:
    """An empty line is a record too, as it is in Spark."""
    number = 1
    try:
        for block in text.whole_lines(text.blocks(stream, source)):
            rows = [[line.rstrip("\r\n")] for line in text.lines(block)]
            yield replace(Records.of_values(["value"], rows, range(number, number + len(rows))), kinds=[pa.string()])
            number += len(rows)
    except LineTooLong:
        raise record_too_long(number) from None
