"""Writing Kafka's messages to staged Parquet files, as bronze rows and malformed records.

Each chunk is passed on as it comes, so a backlog of any size takes the same memory.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.layout.state_fields import Loads
from medallion_assets.catalog.quarantine import malformed_labels
from medallion_assets.ingest.sources.reloads import PROVENANCE_TYPES
from medallion_assets.ingest.sources.source import Load
from medallion_assets.model.errors import Refused
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import BATCH, ROW
from medallion_resources.sources import column_names
from medallion_resources.sources.column_names import (
    FILE_MODIFIED_AT,
    FILE_PATH,
    INGESTED_AT,
    LAYOUT,
    RAW_TEXT,
    REASON,
    ROW_NUMBER,
)
from medallion_resources.sources.files.parquet_sink import Sink
from medallion_resources.sources.formats.records import MAX_COLUMNS, Malformed
from medallion_resources.sources.kafka.columns import (
    OFFSET,
    PARTITION,
    TOPIC,
    VALUE_COLUMNS,
    Messages,
    message_column_names,
    message_columns,
    read_values,
)
from medallion_resources.sources.kafka.settings import KafkaSettings

# So many digits of a topic's id are in the address of a message.
_ID_DIGITS = 8


class TableColumns:
    """The columns of a Kafka source's table: those that it has `loaded`, and those that new messages add."""

    def __init__(self, settings: KafkaSettings, loaded: Loads) -> None:
        self._of_message = message_column_names(settings)
        self.headers = dict(loaded.headers)
        self._names = dict.fromkeys(loaded.columns)
        self.of_value(VALUE_COLUMNS[settings.format])

    @property
    def names(self) -> list[str]:
        """The columns of the values, and then the others."""
        return [*(name for name in self._names if name not in self._of_message), *self._of_message]

    def of_value(self, headers: Sequence[str]) -> list[str]:
        """Return the column for each key of a value. A key that is named like `kafka_offset` gets `kafka_offset__2`."""
        unique = column_names.unique_headers([*self._of_message, *headers])
        columns, new_headers = column_names.assign(self.headers, unique)
        self.headers |= new_headers
        of_value = list(columns.values())[len(self._of_message) :]
        self._names |= dict.fromkeys(of_value)
        if len(self._names) > MAX_COLUMNS:
            raise Refused(f"would get more than {MAX_COLUMNS:,} columns from its messages' keys. Use format='text'.")
        return of_value


class StagedMessages:
    """The messages of one load. `topic_ids` has the id of each topic, by its name."""

    def __init__(
        self, load: Load, settings: KafkaSettings, columns: TableColumns, topic_ids: Mapping[str, str]
    ) -> None:
        self._settings, self._columns, self._topic_ids = settings, columns, topic_ids
        self._labels = malformed_labels(load.run.id)
        self._rows, self._malformed = Sink(load.update.scratch()), Sink(load.update.scratch())
        self.batch, self.ingested_at = load.state.loads.last_batch + 1, load.timestamp()
        self.count = 0

    def add(self, messages: Messages) -> None:
        of_message = pa.table(message_columns(messages))
        provenance = pa.table(
            {
                FILE_PATH: self._addresses(of_message),
                FILE_MODIFIED_AT: messages.times.cast(PROVENANCE_TYPES[FILE_MODIFIED_AT]),
                INGESTED_AT: pa.repeat(pa.scalar(self.ingested_at, PROVENANCE_TYPES[INGESTED_AT]), len(messages)),
                BATCH: pa.repeat(self.batch, len(messages)),
            }
        )
        for records in read_values(messages.values, self._settings.format):
            if len(records.numbers):
                values = dict(zip(self._columns.of_value(records.headers), records.columns, strict=True))
                others = _columns_at(of_message, records.numbers) | _columns_at(provenance, records.numbers)
                self._rows.add(pa.table(values | others | {ROW: pc.add(records.numbers, self.count + 1)}))
            if records.malformed:
                self._add_malformed(records.malformed, of_message, provenance)
        self.count += len(messages)

    def close(self) -> tuple[list[StagedFile], list[StagedFile]]:
        """Return the files of rows, and those of malformed records."""
        return list(map(StagedFile.at, self._rows.close())), list(map(StagedFile.at, self._malformed.close()))

    def _addresses(self, of_message: Any) -> Any:
        """Each message's `source_file_path`, such as `kafka://orders/0/17#5f3a9c01`, of which its row id is made.

        It ends with the start of the topic's id, since a topic that is made again uses the same offsets again.
        """
        topics = of_message[TOPIC]
        ids = pa.array([topic_id[:_ID_DIGITS] for topic_id in self._topic_ids.values()])
        id_of_each = ids.take(pc.index_in(topics, pa.array(list(self._topic_ids))))
        path = pc.binary_join_element_wise("kafka:/", topics, of_message[PARTITION], of_message[OFFSET], "/")
        return pc.binary_join_element_wise(path, id_of_each, "#")

    def _add_malformed(self, records: Sequence[Malformed], of_message: Any, provenance: Any) -> None:
        """A malformed record keeps its message's key and other columns in `LAYOUT`, for the row that a fix makes."""
        indices = pa.array([each.number for each in records], pa.int64())
        columns = {
            ROW_NUMBER: pc.add(indices, self.count + 1),
            RAW_TEXT: [each.text for each in records],
            REASON: [each.reason for each in records],
            LAYOUT: [json.dumps(each, ensure_ascii=False) for each in of_message.take(indices).to_pylist()],
        }
        labels = {name: pa.repeat(value, len(records)) for name, value in self._labels.items()}
        self._malformed.add(pa.table(columns | _columns_at(provenance, indices) | labels))


def _columns_at(table: Any, indices: Any) -> dict[str, Any]:
    """Return the table's columns, with the rows at these indices. Usually those are in a row, and need no copy."""
    first = indices[0].as_py()
    are_in_a_row = indices.equals(pa.arange(first, first + len(indices)))
    rows = table.slice(first, len(indices)) if are_in_a_row else table.take(indices)
    return dict(zip(rows.column_names, rows.columns, strict=True))
