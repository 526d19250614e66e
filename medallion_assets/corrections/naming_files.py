"""Finding the deliveries (the files as they were loaded) that a user means by a file's name or path."""

from collections.abc import Sequence

from medallion_assets.model.errors import Refused
from medallion_resources.sources.archives import is_zip
from medallion_resources.sources.files.ledger import Delivery
from medallion_resources.storage.location import Location


def deliveries_named(ledger: Sequence[Delivery], file: str, base: str) -> list[Delivery]:
    """Return the deliveries in the ledger that `file` names. Refuse a name that fits several files.

    These readings are tried in order: a path within the source; the path that the rows show, or one that leads to the
    same place; a longer path that ends in a path within the source; a bare file name; and a zip archive, which stands
    for all its members. `base` is the folder where the source's relative path starts.
    """
    typed = Location.parse(file)
    found = [each for each in ledger if file == each.key]
    found = found or [each for each in ledger if file == each.shown or typed == Location.parse(each.shown, base)]
    found = found or [each for each in ledger if typed.address.endswith(f"/{each.key}") and "/" in each.key]
    found = found or [each for each in ledger if file == each.key.rpartition("/")[2]]
    if not found and is_zip(file):
        return _members(ledger, file, typed, base)
    if len(keys := sorted({each.key for each in found})) > 1:
        raise Refused(f"has loaded several files that {file!r} could mean: {', '.join(keys[:10])}. Give one of these.")
    return found


def _members(ledger: Sequence[Delivery], archive: str, typed: Location, base: str) -> list[Delivery]:
    """The deliveries that came in a zip archive."""
    found = [each for each in ledger if each.key.startswith(f"{archive}/") or each.shown.startswith(f"{archive}/")]
    return found or [each for each in ledger if Location.parse(each.shown, base).address.startswith(f"{typed}/")]
