"""A digest that says whether trying a failed table again could give another result."""

from medallion_assets.catalog.constraints import stored_checks
from medallion_assets.catalog.profiles.acceptances import acceptances
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.node import Node
from medallion_assets.update.planning.code_versions import code_digest
from medallion_resources.delta.lake import Lake
from medallion_resources.errors import STORAGE_ERRORS


def failure_signature(lake: Lake, node: Node, upstream_assets: str = "") -> str:
    """A digest that changes when the table's definition, source files, constraints, inputs or acceptances do."""
    try:
        inputs = [lake.open(name) for name in node.inputs]
        versions = repr([each and (each.id, each.version) for each in inputs])
        stored = lake.open(node.name)
        required = [column.name for column in stored.schema if not column.nullable] if stored else []
        versions += repr([sorted(stored_checks(stored).items()), required])
        if node.stable and node.stable.can_stop:
            versions += repr([node.stable.comparison, sorted(acceptances(lake, node))])
    except STORAGE_ERRORS as error:  # An update is going to report it.
        versions = type(error).__name__
    code = [code_digest(node)] if node.code else []
    return Fingerprint.of(node.fingerprint, upstream_assets, versions, *code).digest
