"""The names by which our own functions and classes appear in the digest of a user's function.

A user's function may refer to a library's function or class. The digest then covers only that object's module and
qualified name. This holds for our objects too, such as `column` after `from medallion_assets import column`.

Lakes store the digest. If it had the module that `column` is in today, then moving that module would make the user's
table look edited. So each of our objects that a user's code can reach has a fixed name here. The modules in these
names need not exist.

Never edit a stored name. After renaming one of these objects, edit only its key.
"""

_OUR_PACKAGES = ("medallion_assets", "medallion_quality", "medallion_resources")

# Each key is today's name of a module-level function or class. Each value is its stored module and its stored name.
_STORED = {
    # What `medallion_assets` exports.
    "Alert": ("medallion_assets.orchestration.outbox", "Alert"),
    "Alerts": ("medallion_assets.orchestration.alerts", "Alerts"),
    "DefinitionError": ("medallion_quality.errors", "DefinitionError"),
    "Engine": ("medallion_resources.engine", "Engine"),
    "Files": ("medallion_assets.python.files", "Files"),
    "Kafka": ("medallion_assets.python.kafka", "Kafka"),
    "Lake": ("medallion_resources.delta.lake", "Lake"),
    "LakehouseComponent": ("medallion_assets.orchestration.component", "LakehouseComponent"),
    "Table": ("medallion_assets.model.tables", "Table"),
    "bronze": ("medallion_assets.python.files", "bronze"),
    "column": ("medallion_quality.options", "column"),
    "definitions": ("medallion_assets.orchestration.definitions", "definitions"),
    "expect": ("medallion_assets.python.expectations", "expect"),
    "expect_all": ("medallion_assets.python.expectations", "expect_all"),
    "expect_all_or_drop": ("medallion_assets.python.expectations", "expect_all_or_drop"),
    "expect_all_or_fail": ("medallion_assets.python.expectations", "expect_all_or_fail"),
    "expect_match": ("medallion_assets.python.expectations", "expect_match"),
    "expect_or_drop": ("medallion_assets.python.expectations", "expect_or_drop"),
    "expect_or_fail": ("medallion_assets.python.expectations", "expect_or_fail"),
    "expect_reference": ("medallion_assets.python.expectations", "expect_reference"),
    "expect_stable": ("medallion_assets.python.expectations", "expect_stable"),
    "expect_table": ("medallion_assets.python.expectations", "expect_table"),
    "expect_unique": ("medallion_assets.python.expectations", "expect_unique"),
    "flow": ("medallion_assets.python.decorators", "flow"),
    "gold": ("medallion_assets.python.decorators", "gold"),
    "silver": ("medallion_assets.python.decorators", "silver"),
    "streaming_table": ("medallion_assets.python.decorators", "streaming_table"),
    "view": ("medallion_assets.python.decorators", "view"),
    "load_contract": ("medallion_assets.odcs", "load_contract"),
    "load_lakeflow": ("medallion_assets.lakeflow", "load_lakeflow"),
    "load_sql": ("medallion_assets.lakeflow", "load_sql"),
    "read_table": ("medallion_assets.reading", "read_table"),
    "try_table": ("medallion_assets.operations.trial", "try_table"),
    # What `ma.expect(…)` returns, and the classes of the values that `ma.column`, `ma.Files` and the decorators return.
    "_attach": ("medallion_assets.python.expectations", "_attach"),
    "Flow": ("medallion_assets.model.tables", "Flow"),
    "Options": ("medallion_quality.options", "Options"),
    "Ruled": ("medallion_assets.python.expectations", "Ruled"),
    "FileSettings": ("medallion_resources.landing.source", "Source"),
    "View": ("medallion_assets.model.tables", "View"),
    # What a Lakeflow file gets from `dlt`, `spark` and `pyspark.sql`.
    "_expect": ("medallion_assets.lakeflow.python.api", "_expect"),
    "_expect_all": ("medallion_assets.lakeflow.python.api", "_expect_all"),
    "_modules": ("medallion_assets.lakeflow.python.program", "_modules"),
    "Builder": ("medallion_assets.lakeflow.python.session", "Builder"),
    "Conf": ("medallion_assets.lakeflow.python.session", "Conf"),
    "Functions": ("medallion_assets.lakeflow.python.session", "Functions"),
    "Reader": ("medallion_assets.lakeflow.python.session", "Reader"),
    "AnyDataFrame": ("medallion_assets.lakeflow.python.sketch", "AnyDataFrame"),
    "SymbolicDataFrame": ("medallion_assets.lakeflow.python.sketch", "Sketch"),
    "_CallsOnTheFrame": ("medallion_assets.lakeflow.python.sketch", "_CallsOnTheFrame"),
}


def stored_name(module: str | None, qualified_name: str) -> tuple[str | None, str]:
    """Return the module and the qualified name that stand for a function or a class in a digest.

    A method or an inner function, such as `Conf.get`, is looked up by the outermost part of its name. An object that
    is not ours, or is not listed, keeps the names that it has.
    """
    outermost, dot, inner = qualified_name.partition(".")
    is_ours = str(module).partition(".")[0] in _OUR_PACKAGES
    if not is_ours or outermost not in _STORED:
        return module, qualified_name
    stored_module, stored_outermost = _STORED[outermost]
    return stored_module, f"{stored_outermost}{dot}{inner}"


def stored_class_name(value: object) -> str:
    """Return the name, without a module, that stands for the class of `value` in a digest."""
    _, name = stored_name(type(value).__module__, type(value).__qualname__)
    return name
