"""Searching every byte of a folder, unpacked, for a value."""

import gzip

import pyarrow as pa
import pyarrow.parquet as pq


def files_with(value, folder, pattern="*"):
    """The paths within `folder` of the files that have the value in their name or their content."""
    found = []
    for file in (path for path in folder.rglob(pattern) if path.is_file()):
        if value.encode() in _unpacked(file) or value in str(file.relative_to(folder)):
            found.append(file.relative_to(folder).as_posix())
    return sorted(found)


def _unpacked(file):
    """The file's bytes, which include a Parquet footer, and all that they decode to."""
    content = file.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        return content + gzip.decompress(content)
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        rows = pq.ParquetFile(file).read()
        # A column's dictionary can have values that no row uses.
        encoded = pq.ParquetFile(file, read_dictionary=range(pq.read_metadata(file).num_columns)).read()
        chunks = [chunk for column in encoded.columns for chunk in column.chunks]
        dictionaries = [chunk.dictionary.to_pylist() for chunk in chunks if pa.types.is_dictionary(chunk.type)]
        return content + repr([rows.to_pylist(), dictionaries]).encode()
    return content
