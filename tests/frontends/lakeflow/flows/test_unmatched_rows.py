"""The rows of a stream that an inner join drops are counted, and their values stay in restricted storage."""

import gzip

from harness import result


def test_an_unmatched_row_has_its_values_only_in_restricted_storage(yard):
    yard.land("raw/a.csv", "id,email\n1,kari@example.com\n2,ola@example.com")
    tables = yard.sql_tables("""
        CREATE MATERIALIZED VIEW consents AS SELECT 1 AS id;
        CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('landing/raw/*.csv') JOIN consents USING (id);
    """)
    unmatched = result(yard.update(*tables)["default.t"], "join_matched")
    assert unmatched.failed == 1
    assert unmatched.samples == [{"file": "landing/raw/a.csv"}]
    assert yard.rows("default.t_quarantine", "email") == ["ola@example.com"]
    for file in yard.lake.rglob("*"):
        if file.is_file() and "_restricted" not in file.parts:
            content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
            assert b"ola@" not in content, file
    report = yard.folder / "report.html"
    yard.cli("report", yard.folder / "pipeline.sql", "--lake", yard.lake, "--out", report, "--samples")
    assert "ola@" not in report.read_text()
