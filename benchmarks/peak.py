"""The `medallion` command, followed by its Python process's peak memory in megabytes."""

import resource
import sys

from medallion_assets.cli import start

try:
    start()
finally:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
