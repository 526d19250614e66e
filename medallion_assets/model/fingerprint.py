"""A short digest that stands for a definition, or for anything else that has to be told from its last version."""

import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class Fingerprint:
    """A digest. If it is `volatile`, an equal one proves nothing: the code reaches something that we cannot see."""

    digest: str
    volatile: bool = False

    @classmethod
    def of(cls, *parts: "str | Fingerprint") -> "Fingerprint":
        texts = [part if isinstance(part, str) else part.digest for part in parts]
        volatile = any(part.volatile for part in parts if isinstance(part, Fingerprint))
        return cls(hashlib.sha256(repr(texts).encode()).hexdigest()[:16], volatile)
