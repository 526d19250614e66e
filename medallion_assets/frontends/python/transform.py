"""A user's function as a flow's query."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pyspark import cloudpickle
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
from medallion_quality.resolver import Resolver
from medallion_quality.rules.rule import Rule


@dataclass(frozen=True)
class Transform:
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

    def run(self, spark: SparkSession, inputs: Sequence[DataFrame], resolver: Resolver) -> Derived:
        twins = [Twin(frame, (TRACE,) if TRACE in frame.columns else ()) for frame in inputs]
        return derive(spark, inputs, lambda: self.function(*map(follow, twins)))


def derive(spark: SparkSession, inputs: Sequence[DataFrame], call: Callable[[], object]) -> Derived:
    """What a call of a user's function makes of these inputs, with the trace if it has come through."""
    ship_users_modules()
    with sail.transforming(spark, inputs) as corrected:
        result = call()
    if not isinstance(result, DataFrame):
        raise DefinitionError(f"its function returned {type(result).__name__}, and must return a Spark DataFrame.")
    twin = twin_of(result)
    others = [name for name in twin.hidden if name != TRACE]
    frame = twin.frame.drop(*others) if others else twin.frame
    return Derived(corrected(frame), unmatched=[corrected(rows) for rows in twin.unmatched])


def ship_users_modules() -> None:
    """Python workers cannot import a pipeline's files, so a UDF has to take its code along."""
    for name, module in list(sys.modules.items()):
        file = module_file(module)
        if file and module.__name__ == name and not is_library(file):
            cloudpickle.register_pickle_by_value(module)
