"""A user's own blocking check holds back the tables downstream, also in later runs."""

import dagster as dg

import medallion_assets as ma
from harness import silver
from recovering import total


def test_a_failed_check_on_an_extract_keeps_its_file_out(yard, daemon):
    check_results = [True, False]

    @dg.asset
    def download():
        yard.land("raw/a.csv", "n\n1")

    @dg.asset_check(asset=download, blocking=True)
    def complete():
        return dg.AssetCheckResult(passed=check_results.pop())

    raw = ma.bronze("raw", ma.Files(yard.folder / "landing/raw"), deps=[download])
    daemon.defs = dg.Definitions.merge(yard.definitions(raw), dg.Definitions([download], asset_checks=[complete]))
    daemon.run()
    assert (
        daemon.tick("landing").skip_message == "bronze.raw waits for the check complete of download, which has failed."
    )
    daemon.run("ingest")
    assert not yard.exists("bronze.raw")
    daemon.run(selection=[download.key])
    assert daemon.launch("landing") == ["bronze.raw"]


def test_a_recovery_leaves_gold_until_the_check_on_silver_has_run(yard, daemon):
    head = """
        import dagster as dg
        import medallion_assets as ma
        raw = ma.bronze("raw", ma.Files("landing/raw"))
        clean = ma.silver(inputs=[raw], name="clean")(lambda rows: rows)
        gold = ma.gold(inputs=[clean], name="copy")(lambda rows: rows.select("n"))
        check = dg.asset_check(asset=clean.key, name="mine", blocking=True)(lambda: dg.AssetCheckResult(passed=True))
        defs = dg.Definitions.merge(ma.definitions([gold]), dg.Definitions(asset_checks=[check]))
    """
    path = yard.write("pipeline.py", head)
    yard.land("raw/a.csv", "n\n1")
    yard.land("raw/b.csv", "n\n2")
    yard.cli("run", path)
    assert "waiting for the check mine of silver.clean" in yard.cli("withdraw", path, "raw", "b.csv").stdout
    assert yard.rows("gold.copy", "n") == ["1", "2"]
    yard.cli("run", path)
    assert yard.rows("gold.copy", "n") == ["1"]


def test_the_sensor_evaluates_the_check_on_silver_before_gold(yard, daemon):
    clean = silver(yard.bronze(), schema="n INT")
    check = dg.asset_check(asset=clean.key, name="mine", blocking=True)(lambda: dg.AssetCheckResult(passed=False))
    daemon.defs = dg.Definitions.merge(yard.definitions(total(clean)), dg.Definitions(asset_checks=[check]))
    yard.land("raw/a.csv", "n\n1")
    yard.update(clean)
    assert daemon.launch("sources") == ["silver.clean", "gold.total"]
    assert daemon.launch("sources") == []
    assert not yard.exists("gold.total")
