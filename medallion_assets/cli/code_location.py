"""The module that Dagster loads for `medallion dev`: in its code server, at each reload, and in each run's process."""

import json
import os
from pathlib import Path

import dagster as dg

from medallion_assets.cli.options import open_with

# The environment variable in which `medallion dev` passes on its argument and options, as JSON.
OPTIONS = "MEDALLION_DEV_OPTIONS"


@dg.definitions
def defs() -> dg.Definitions:
    options = json.loads(os.environ[OPTIONS])
    opened, _ = open_with(Path(options.pop("pipeline")), options)
    return opened.defs
