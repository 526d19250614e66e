"""What a `schema=` argument gives to its table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from medallion_assets.model.tables import Table
from medallion_quality.contracts.contract import Contract
from medallion_quality.rules.rule import Rule


@dataclass(frozen=True)
class Terms:
    """A contract, and what a document says beyond one.

    `rules` are those that decorators could have added, and they refer to the tables in `needs`. `arguments` are
    `TableArguments`, such as `freshness`.
    """

    contract: Contract | None
    rules: tuple[Rule, ...] = ()
    needs: tuple[Table, ...] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
