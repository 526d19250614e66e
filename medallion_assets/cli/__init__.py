"""The `medallion` command."""

import gc


def start() -> None:
    """Libraries make millions of objects as they load, and searching those for garbage is a quarter of a short run."""
    gc.freeze()
    gc.set_threshold(200_000)
    from medallion_assets.cli.main import main

    try:
        main()
    finally:
        gc.freeze()
