"""The table of a table's rejected rows: its columns, how rows get there, and how a replay releases them."""
