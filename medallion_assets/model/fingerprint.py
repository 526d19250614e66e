"""A short digest that stands for a definition, or for anything else that has to be told from its last version."""

import hashlib
from dataclasses import dataclass

CLOCK_DOUBT = "it reads the clock or a random value"


@dataclass(frozen=True)
class Fingerprint:
    """A digest. With a `doubt`, an equal one proves nothing: the code reaches something that we cannot see."""

    digest: str
    doubt: str | None = None

    @classmethod
    def of(cls, *parts: "str | Fingerprint") -> "Fingerprint":
        texts = [part if isinstance(part, str) else part.digest for part in parts]
        doubt = next((part.doubt for part in parts if isinstance(part, Fingerprint) and part.doubt), None)
        return cls(hashlib.sha256(repr(texts).encode()).hexdigest()[:16], doubt)

    @property
    def volatile(self) -> bool:
        return self.doubt is not None
