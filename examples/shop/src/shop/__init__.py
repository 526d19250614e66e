import os
from pathlib import Path

# dlt reports its use to its makers unless this is set. It stands here to come before every import of dlt.
os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"

ROOT = Path(__file__).parents[2]
LANDING = ROOT / "landing" / "orders"
