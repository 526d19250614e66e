CREATE STREAMING TABLE visits (CONSTRAINT some EXPECT (pages > 0) ON VIOLATION DROP ROW)
AS SELECT *, _metadata.file_name AS file
FROM STREAM read_files('landing/visits', format => 'csv', schemaHints => 'pages BIGINT');

CREATE STREAMING TABLE visitors;

CREATE FLOW changes AS AUTO CDC INTO visitors FROM STREAM visits
KEYS (visitor) APPLY AS DELETE WHEN pages = 99 SEQUENCE BY file COLUMNS * EXCEPT (file);

CREATE MATERIALIZED VIEW pages AS SELECT sum(pages) AS pages FROM visits;
