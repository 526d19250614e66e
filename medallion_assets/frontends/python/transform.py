"""Runs a user's Python function as the query of a flow.

The input rows may carry a *trace*: an extra column that identifies each source row, so that a rejected row can be
quarantined with its source. The function does not see that column. following.py carries it along behind the scenes.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from medallion_assets.analysis.trace import TRACE
from medallion_assets.frontends.python.code_fingerprint import home_of, of_function
from medallion_assets.frontends.python.following import Twin, follow, twin_of
from medallion_assets.frontends.python.object_digest import digest_of
from medallion_assets.frontends.python.source_files import calling_files, code_of, module_file, source_files
from medallion_assets.model.fingerprint import Code, Fingerprint
from medallion_assets.model.source_location import is_library
from medallion_assets.model.tables import Derived
from medallion_quality import sail
from medallion_quality.errors import DefinitionError
from medallion_quality.pyspark_internals import send_code_with_udfs
from medallion_quality.resolver import Resolver
from medallion_quality.rules.rule import Rule
from medallion_resources.engines.turns import running_users_code


@dataclass(frozen=True)
class Transform:
    """A function that was decorated with `@ma.silver`, `@ma.gold`, `@ma.view` or `@ma.flow`, as a `Query` of the model.

    `declared_in` are the user's files that were on the call stack when it was decorated.
    """

    function: Callable[..., DataFrame]
    declared_in: Sequence[Path] = field(default_factory=calling_files)

    @property
    def checks(self) -> Sequence[Rule]:
        return ()

    def fingerprint(self) -> Fingerprint:
        return of_function(self.function)

    def code(self) -> Code:
        objects = digest_of(self.function, home_of(self.function))
        return code_of([source_files([*self.declared_in, *objects.files])], objects.digest, objects.uses_sets)

    def with_aliases(self, aliases: Mapping[str, str]) -> "Transform":
        """The function gets its inputs without their names."""
        return self

    def run(self, spark: SparkSession, inputs: Sequence[DataFrame], resolver: Resolver) -> Derived:
        twins = []
        for frame in inputs:
            hidden = (TRACE,) if TRACE in frame.columns else ()
            twins.append(Twin(frame, hidden))
        return derive(spark, inputs, lambda: self.function(*map(follow, twins)))


def derive(spark: SparkSession, inputs: Sequence[DataFrame], call: Callable[[], object]) -> Derived:
    """Call a user's function through `call`, and return its rows.

    The rows have the trace column if it has survived the function's steps. The result also has the input rows that an
    inner join has dropped.
    """
    with running_users_code(), sail.transforming(spark, inputs) as corrected:
        ship_users_modules()
        result = call()
    if not isinstance(result, DataFrame):
        raise DefinitionError(f"its function returned {type(result).__name__}, and must return a Spark DataFrame.")
    twin = twin_of(result)
    other_hidden = [name for name in twin.hidden if name != TRACE]
    frame = twin.frame.drop(*other_hidden) if other_hidden else twin.frame
    return Derived(corrected(frame), unmatched=[corrected(rows) for rows in twin.unmatched])


def ship_users_modules() -> None:
    """Make Spark send the code of the user's modules along with each UDF, since its workers cannot import them."""
    for name, module in list(sys.modules.items()):
        file = module_file(module)
        if file and module.__name__ == name and not is_library(file):
            send_code_with_udfs(module)
