# The columns of each source, so that `medallion check` needs no data. A run does not use this file.
# `medallion columns` updates it, and you may edit it. Commit it with the code.

bronze.sightings_files:
  sighting_id: STRING
  site: STRING
  toads: STRING
  seen_at: STRING
