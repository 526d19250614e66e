"""Finding the reader for a bronze table's source."""

from medallion_assets.ingest.files.reader import FileReader
from medallion_assets.ingest.kafka.reader import KafkaReader
from medallion_assets.ingest.sources.source import SourceReader
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.node import Node
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.kafka.settings import KafkaSettings


def reader_of(node: Node) -> SourceReader:
    """Return the reader for the source of this bronze table.

    The settings of a built-in source, such as `ma.Files`, are plain values, and are matched with their reader here.
    Any other source is one object that is both `SourceSettings` and a `SourceReader`.
    """
    assert isinstance(node.table.kind, Loaded)
    source = node.table.kind.source
    if isinstance(source, FileSettings):
        return FileReader(source)
    if isinstance(source, KafkaSettings):
        return KafkaReader(source)
    if isinstance(source, SourceReader):
        return source
    raise TypeError(f"The source of {node.name}, a {type(source).__name__}, is not a SourceReader.")
