"""The kinds of storage that a lake or a landing folder can be on."""

from medallion_resources.errors import UnsupportedStorage
from medallion_resources.storage.schemes.azure import Azure
from medallion_resources.storage.schemes.base import Scheme
from medallion_resources.storage.schemes.disk import Disk
from medallion_resources.storage.schemes.gcs import GoogleCloudStorage
from medallion_resources.storage.schemes.s3 import S3

__all__ = ["Scheme", "split"]

_DISK = Disk()
_OBJECT_STORES: tuple[type[Scheme], ...] = (S3, Azure, GoogleCloudStorage)


def split(address: str) -> tuple[Scheme, str]:
    """The scheme of an absolute path or an object store's address, and the path within it."""
    if address.startswith("/"):
        return _DISK, address
    spelling, _, rest = address.partition("://")
    for store in _OBJECT_STORES:
        if spelling in store.spellings:
            return store.parse(rest)
    known = ", ".join(f"{store.spellings[0]}://" for store in _OBJECT_STORES)
    raise UnsupportedStorage(f"{spelling}:// storage is not supported. Use a local path or one of {known}.")
