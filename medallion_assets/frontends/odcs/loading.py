"""`ma.load_contract`: a document in the Open Data Contract Standard, to give to a table as `schema=`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from medallion_assets.frontends.odcs.parts import Findings, Part
from medallion_assets.frontends.odcs.terms import Terms
from medallion_assets.frontends.yaml_files import Section, read_yaml
from medallion_assets.model.source_location import caller
from medallion_assets.model.tables import Table, qualified
from medallion_quality.conversion.options import words
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.rule import Action
from medallion_quality.spelling import counted


class Unenforceable(DefinitionError):
    """A document has fields that cannot be enforced. `names` are what `ignore=` calls them."""

    def __init__(self, findings: Findings) -> None:
        refusals = sorted(dict.fromkeys(findings.refusals), key=lambda refusal: refusal.line)
        self.names = list(dict.fromkeys(refusal.name for refusal in refusals))
        lines = [
            f"{findings.file.name} has {counted(len(self.names), 'field')} that cannot be enforced:",
            *(f"  {findings.file.name}:{each.line}: {each.name}: {each.reason}" for each in refusals),
            f"Correct the document, or load it without them: ignore={[*findings.ignores, *self.names]!r}",
        ]
        super().__init__("\n".join(lines))


@dataclass(frozen=True, eq=False)
class ContractDocument:
    """A document as it was read from its `file`, with the arguments of `load_contract`."""

    file: Path
    content: Section = field(repr=False)
    name: str | None
    ignore: tuple[str, ...]
    tables: Mapping[str, Table | str]

    def terms(self, action: Action, keys: Sequence[str] = ()) -> Terms:
        """What the document gives to a table with these `keys`, whose default for a bad row is `action`."""
        from medallion_assets.frontends.odcs.reading import read_terms  # It needs sqlglot, which is slow to import.

        findings = Findings(self.file, self.ignore)
        names = {
            name: table.name if isinstance(table, Table) else qualified(table, "default")
            for name, table in self.tables.items()
        }
        terms = read_terms(Part(self.content, "", findings), self.name, action, keys, names)
        if findings.refusals:
            raise Unenforceable(findings)
        if unknown := [name for name in self.ignore if name not in findings.left_out]:
            raise DefinitionError(f"ignore= names {unknown[0]!r}, which is not read from {self.file.name}. Remove it.")
        if not terms.contract or not terms.contract.columns:
            raise DefinitionError(f"ignore= leaves no column of {self.file.name}.")
        referred = {rule.other_table for rule in terms.rules}
        needs = tuple(table for table in self.tables.values() if isinstance(table, Table) and table.name in referred)
        return replace(terms, contract=replace(terms.contract, file=self.file), needs=needs)


def load_contract(
    path: str | os.PathLike[str],
    name: str | None = None,
    *,
    ignore: str | Sequence[str] = (),
    tables: Mapping[str, Table | str] | None = None,
) -> ContractDocument:
    """Read a contract's columns and rules from a document in the Open Data Contract Standard.

        @ma.silver(inputs=[raw], schema=ma.load_contract("orders.odcs.yaml"))

    Args:
        path: The document. A relative path starts at the file that calls `load_contract`.
        name: The schema object to read, if the document has several.
        ignore: The names of things to leave out. Anything else that cannot be enforced is refused by name.
        tables: The table for each schema object that a relationship leads to, as in `{"customers": customers}`.
    """
    file = Path(os.path.abspath(caller().folder / Path(path).expanduser()))
    if not file.is_file():
        raise DefinitionError(f"There is no file {file}. A relative path starts at the file that calls load_contract.")
    document = ContractDocument(file, read_yaml(file, "a data contract", "schema"), name, words(ignore), tables or {})
    document.terms("drop")  # So that a refusal is reported at the line of this call.
    return document
