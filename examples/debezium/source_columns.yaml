# The columns of each source, so that `medallion check` needs no data. A run does not use this file.
# `medallion columns` updates it, and you may edit it. Commit it with the code.

bronze.customer_events:
  before: STRING
  after: STRING
  source: STRING
  op: STRING
  kafka_key: STRING
  kafka_key_base64: STRING
  kafka_topic: STRING
  kafka_partition: STRING
  kafka_offset: STRING
  kafka_timestamp: STRING
  kafka_timestamp_type: STRING
  kafka_is_tombstone: STRING
