"""A project whose files are edited between runs, and imported anew for each as a new process would."""

import importlib
import runpy
import sys
import textwrap
from unittest import mock

from harness import failed

OWN_HEAD = """
import medallion_assets as ma
from pyspark.sql import Row
from pyspark.sql import functions as F
import cfg
raw = ma.bronze("raw", ma.Files("landing/raw"))
typed = ma.view(inputs=[raw], name="typed")(lambda rows: rows.select(rows.n.cast("int"), "a", "b"))
"""
LAKEFLOW_HEAD = """
import dlt
from pyspark.sql import Row
from pyspark.sql import functions as F
import cfg
@dlt.table
def typed():
    files = spark.readStream.format("cloudFiles").option("cloudFiles.format", "csv").load("/Volumes/raw/raw")
    return files.select(F.col("n").cast("int"), "a", "b")
"""
# Each front end's way to make a recomputed and an incremental table of the function QUERY.
OWN_TABLES = """
gold_QUERY = ma.gold(inputs=[typed], name="gold.QUERY")(QUERY)
silver_QUERY = ma.silver(inputs=[typed], name="silver.QUERY")(QUERY)
"""
LAKEFLOW_TABLES = """
dlt.table(name="gold.QUERY")(lambda: QUERY(spark.read.table("typed")))
dlt.table(name="silver.QUERY")(lambda: QUERY(spark.readStream.table("typed")))
"""
ROWS = 'n,a,b\n1,b,x\n4,x,x\n7,"b,x",y\n9,y,b\n'


class EditedProject:
    """A project for one front end, in which `text` defines functions that take and return a DataFrame.

    Each function that `queries` names becomes two tables: a recomputed one in gold, and an incremental one in silver.
    """

    def __init__(self, yard, front_end, text, queries, cfg="LIMIT = 3\nOTHER = 1\n"):
        self.yard, self._is_lakeflow = yard, front_end == "lakeflow"
        head, tables = (LAKEFLOW_HEAD, LAKEFLOW_TABLES) if self._is_lakeflow else (OWN_HEAD, OWN_TABLES)
        declared = "".join(tables.replace("QUERY", name) for name in queries)
        folder = "project/" if self._is_lakeflow else ""
        self.files = [yard.write(f"{folder}pipeline.py", head + textwrap.dedent(text) + declared)]
        self.files.append(yard.write(f"{folder}cfg.py", cfg))
        yard.land("raw/a.csv", ROWS)

    def edit(self, old, new):
        (file,) = [file for file in self.files if old in file.read_text()]
        file.write_text(file.read_text().replace(old, new))

    def update(self, **settings):
        if self._is_lakeflow:
            return self.yard.update(*self.yard.lakeflow_tables(), **settings)
        importlib.invalidate_caches()
        path = [str(self.yard.folder), *sys.path]
        with mock.patch.object(sys, "path", path), mock.patch.object(sys, "dont_write_bytecode", True):
            try:
                defined = runpy.run_path(str(self.files[0]))
                tables = [table for name, table in defined.items() if name.startswith(("gold_", "silver_"))]
                return self.yard.update(*tables, **settings)
            finally:
                sys.modules.pop("cfg", None)


def noticed_by(outcomes):
    """Return the tables that noticed an edit: the gold tables that were recomputed, and those that warn of it."""
    rebuilt = {name for name, outcome in outcomes.items() if name.startswith("gold.") and outcome.status == "updated"}
    return rebuilt | {name for name, outcome in outcomes.items() if "definition_unchanged" in failed(outcome)}


def tables_of(*queries):
    return {f"{layer}.{query}" for query in queries for layer in ("gold", "silver")}
