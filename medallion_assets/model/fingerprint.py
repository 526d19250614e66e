"""Fingerprints: short digests by which we notice that a definition, or anything else, has changed."""

import hashlib
from dataclasses import dataclass

CLOCK_DEPENDENCY = "it reads the clock or a random value"


@dataclass(frozen=True)
class Fingerprint:
    """A digest of some texts, or of other fingerprints.

    `unknown_dependency` describes an unknown dependency, such as "it reads the clock or a random value".
    If there is one, the code may give other rows although its digest is the same.
    """

    digest: str
    unknown_dependency: str | None = None

    @classmethod
    def of(cls, *parts: "str | Fingerprint") -> "Fingerprint":
        """One fingerprint for all the parts. It keeps the first unknown dependency among them."""
        texts = [part if isinstance(part, str) else part.digest for part in parts]
        unknown_dependency = next(
            (part.unknown_dependency for part in parts if isinstance(part, Fingerprint) and part.unknown_dependency),
            None,
        )
        return cls(hashlib.sha256(repr(texts).encode()).hexdigest()[:16], unknown_dependency)

    @property
    def volatile(self) -> bool:
        """Whether the result may change while the digest stays the same."""
        return self.unknown_dependency is not None


@dataclass(frozen=True)
class Code:
    """The user's Python behind a query, as it was when the pipeline was loaded.

    `source` is a digest of every source file that the query reaches. `objects` is a digest of its functions and of the
    values that they hold, or None if one of those cannot be read.
    """

    source: str
    objects: str | None
    # Whether it has or makes a set, so that the order in its plan may differ from one process to the next.
    uses_sets: bool = False
    # Whether it may call a UDF by the name that it was registered under. A plan does not say that this is a UDF.
    calls_registered_udfs: bool = False
