"""The keys that stand for offending values in a `RowFilter`, and so in addresses, logs and a browser's history.

A key is a digest with a secret that only this process has. So a key gives no value away, and nobody can make the key
of a value that they have guessed. It is made from the values as they are shown, so all masked values share one key.
A key from another process matches no row.
"""

import hashlib
import secrets

_SECRET = secrets.token_bytes(32)


def key_of(values: str) -> str:
    """The key for one of the texts that `offending_values` returns."""
    return hashlib.blake2s(values.encode(), key=_SECRET, digest_size=12).hexdigest()
