"""Which deliveries a user means by a file's name or path."""

from collections.abc import Sequence

from medallion_assets.model.errors import Refused
from medallion_resources.sources.archives import is_zip
from medallion_resources.sources.files.ledger import Delivery
from medallion_resources.storage.location import Location


def deliveries_named(ledger: Sequence[Delivery], file: str, base: str) -> list[Delivery]:
    """The deliveries of a file: by the path that its rows show, its path in the source or from here, or its name."""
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
