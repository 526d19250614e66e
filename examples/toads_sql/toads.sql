CREATE OR REFRESH STREAMING TABLE bronze.sightings
COMMENT 'Sightings as they were delivered.'
AS SELECT *, _metadata.file_name AS source_file
FROM STREAM read_files('landing/sightings', format => 'csv', header => true, inferColumnTypes => false);

CREATE OR REFRESH STREAMING TABLE silver.sightings (
  CONSTRAINT has_id      EXPECT (sighting_id IS NOT NULL)          ON VIOLATION FAIL UPDATE,
  CONSTRAINT valid_count EXPECT (toads IS NOT NULL AND toads >= 0) ON VIOLATION DROP ROW,
  CONSTRAINT valid_time  EXPECT (seen_at IS NOT NULL)              ON VIOLATION DROP ROW
)
COMMENT 'Sightings with real types.'
AS SELECT
  sighting_id,
  site,
  try_cast(toads AS INT) AS toads,
  try_to_timestamp(seen_at, "yyyy-MM-dd'T'HH:mm:ss") AS seen_at
FROM STREAM bronze.sightings;

CREATE OR REFRESH MATERIALIZED VIEW gold.toads_per_day
COMMENT 'Sightings and toads for each day.'
AS SELECT to_date(seen_at) AS day, count(*) AS sightings, sum(toads) AS toads
FROM silver.sightings
GROUP BY to_date(seen_at);
