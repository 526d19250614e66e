"""Reading Kafka topics.

`settings.py` says what to read, `offsets.py` works out which messages are new, `cluster.py` fetches them, and
`columns.py` makes columns of text of them. Only `cluster.py` imports confluent-kafka, which is an optional extra.
"""
