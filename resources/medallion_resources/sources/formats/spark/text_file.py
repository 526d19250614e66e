"""The format `text` under Spark's rules: a record for each line, or one for the whole file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO

import pyarrow as pa

from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats import lines_file, text
from medallion_resources.sources.formats.records import MAX_RECORD_CHARACTERS, Records, record_too_long
from medallion_resources.sources.spark_rules import SparkRules


def read(stream: IO[bytes], source: FileSettings, rules: SparkRules, schema: Sequence[str]) -> Iterator[Records]:
    headers = schema[:1] or ["value"]
    if not rules.multi_line:
        yield from (replace(records, headers=headers) for records in lines_file.read(stream, source, ()))
        return
    whole = ""
    for block in text.blocks(stream, source):
        whole += block
        if len(whole) > MAX_RECORD_CHARACTERS:
            raise record_too_long(1)
    yield replace(Records.of_values(headers, [[whole]], [1]), kinds=[pa.string()])
