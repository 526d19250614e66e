"""Searching every byte of a folder, unpacked, for a value."""

import gzip

import pyarrow.parquet as pq


def files_with(value, folder):
    found = []
    for file in (path for path in folder.rglob("*") if path.is_file()):
        content = file.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content += gzip.decompress(content)
        elif content.startswith(b"PAR1") and content.endswith(b"PAR1"):
            content += repr(pq.ParquetFile(file).read().to_pylist()).encode()
        if value.encode() in content or value in str(file.relative_to(folder)):
            found.append(file.relative_to(folder).as_posix())
    return sorted(found)
