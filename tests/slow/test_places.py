"""Lakes and landing folders in several buckets and accounts, each with its own region, endpoint and credentials.

Commands run in processes of their own, because Sail and Spark keep the settings with which they first reached a store.
"""

import json
import os
import subprocess
import sys

import pytest

import data_lake
import regional_s3
from harness import DEEP, Yard, deep_only
from medallion_resources.storage.location import Location
from medallion_resources.storage.schemes import s3 as s3_scheme
from processes import environment, medallion, tables_of

PIPELINE = """
    import dagster as dg
    from dagster_deltalake import AzureConfig, S3Config

    import medallion_assets as ma

    raw = ma.bronze("raw", ma.Files("{landing}/in"))

    @ma.silver(inputs=[raw], schema="id INT, town STRING", partition_by="town")
    @ma.expect_or_drop("positive", "id > 0")
    def clean(raw):
        return raw

    @ma.gold(inputs=[clean])
    def total(clean):
        return clean.selectExpr("sum(id) AS ids")

    defs = ma.definitions([total], lake="{lake}/lake", storage={storage})
"""
ROWS = b"id,town\n1,Bod\xc3\xb8\n2,Moss\n-1,Moss"


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def s3(monkeypatch):
    """A store that AWS_ENDPOINT_URL_S3 names. It overrides AWS_ENDPOINT_URL, which names an empty store."""
    with regional_s3.serving() as store, regional_s3.serving() as overridden:
        settings = {"ENDPOINT_URL_S3": store.url, "ENDPOINT_URL": overridden.url, "ALLOW_HTTP": "true"}
        settings |= {"ACCESS_KEY_ID": "usual", "SECRET_ACCESS_KEY": regional_s3.SECRET, "REGION": "eu-north-1"}
        for name, value in (settings | {"EC2_METADATA_DISABLED": "true"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        yield store
        assert overridden.refused == []


@pytest.fixture
def azure(tmp_path, monkeypatch):
    with data_lake.serving(tmp_path / "azure") as store:
        monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", f"{store.url}/toads")
        monkeypatch.setenv("AZURE_ALLOW_HTTP", "true")
        # A client that finds no other credentials asks here for a managed identity, and is refused.
        for name in ("IDENTITY_ENDPOINT", "MSI_ENDPOINT", "AZURE_MSI_ENDPOINT", "AZURE_AUTHORITY_HOST"):
            monkeypatch.setenv(name, store.url if "AUTHORITY" in name else f"{store.url}/no/identity")
        yield store


def run_pipeline(yard, landing, lake, storage="{}", engine="sail"):
    """Run it on ROWS, and check that each row is in its table. Returns the pipeline's file."""
    path = yard.write("pipeline.py", PIPELINE.format(landing=landing, lake=lake, storage=storage))
    tables = tables_of(medallion("run", path, "--engine", engine, "--json"))
    assert tables["silver.clean"]["rows_written"] == 2
    assert tables["silver.clean"]["rows_quarantined"] == 1
    assert tables["gold.total"]["rows_written"] == 1
    return path


def test_the_endpoint_for_s3_alone_is_used_and_a_landing_bucket_may_be_in_another_region(yard, s3):
    s3.create_bucket("landing-far", "ap-south-1", "usual")
    s3.create_bucket("lake-near", "eu-north-1", "usual")
    Location("s3://landing-far/in/a.csv").write(ROWS)
    run_pipeline(yard, "s3://landing-far", "s3://lake-near")
    Location("s3://lake-near/note").write_new(b"a conditional write")
    assert s3.refused == []


@pytest.mark.deep
@pytest.mark.parametrize("engine", ["sail", "spark"] if DEEP else ["sail"])
def test_a_lake_has_its_own_endpoint_region_and_keys(yard, s3, engine, monkeypatch):
    s3.create_bucket(f"landing-{engine}", "eu-north-1", "usual")
    Location(f"s3://landing-{engine}/in/a.csv").write(ROWS)
    monkeypatch.setenv("LAKE_SECRET", regional_s3.SECRET)
    with regional_s3.serving() as other:
        other.create_bucket(f"lake-{engine}", "us-west-2", "special")
        keys = "access_key_id='special', secret_access_key=dg.EnvVar('LAKE_SECRET')"
        config = f"S3Config(endpoint='{other.url}', {keys})"
        lake = f"s3://lake-{engine}"
        path = run_pipeline(yard, f"s3://landing-{engine}", lake, f"{{'{lake}': {config}}}", engine)
        if engine == "sail" and DEEP:
            erased = medallion("erase", path, "raw", "--where", "id = '2'", "--reason", "a test", "--json")
            assert tables_of(erased)["silver.clean"]["rows_removed"] == 1
    assert other.refused == []
    assert s3.refused == []


@pytest.mark.parametrize("operation", ["move", "copy"])
def test_an_object_too_large_for_one_copy_is_moved_and_copied(s3, monkeypatch, operation):
    """The limit of 5 GB is scaled down, for the store and for us."""
    s3.largest_copy = 2**20
    monkeypatch.setattr(s3_scheme, "_LARGEST_COPY_BYTES", 2**20)
    s3.create_bucket(f"large-{operation}", "eu-north-1", "usual")
    staged, target = Location(f"s3://large-{operation}/staged.gz"), Location(f"s3://large-{operation}/part.parquet")
    content = bytes(range(251)) * 100_000
    staged.write(content)
    getattr(staged.scheme, operation)(staged.path, target.path)
    assert target.read() == content
    assert staged.exists() == (operation == "copy")


def test_a_lake_with_hierarchical_namespace_commits(yard, azure, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", data_lake.key_of("toads"))
    container = azure.create_container("toads", "data")
    (Location(container) / "in/a.csv").write(ROWS)
    run_pipeline(yard, container, container)
    assert azure.renames > 0
    assert Yard(azure.folder / "toads/data").rows("gold.total", "ids") == [3]


@deep_only
def test_a_lake_with_hierarchical_namespace_is_erased_from_and_maintained(yard, azure, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", data_lake.key_of("toads"))
    container = azure.create_container("toads", "data")
    (Location(container) / "in/a.csv").write(ROWS)
    path = run_pipeline(yard, container, container)
    erase = ["erase", path, "raw", "--where", "id = '2'", "--reason", "a test", "--engine", "sail", "--json"]
    for options in (["--dry-run"], []):
        assert tables_of(medallion(*erase, *options))["silver.clean"]["rows_removed"] == 1
    medallion("maintain", path)
    assert Yard(azure.folder / "toads/data").rows("gold.total", "ids") == [1]


def test_two_azure_accounts_each_have_their_key(yard, azure):
    landing, lake = azure.create_container("toads", "landing"), azure.create_container("newts", "lake")
    (azure.folder / "toads/landing/in").mkdir()
    (azure.folder / "toads/landing/in/a.csv").write_bytes(ROWS)
    configs = [
        f"'{place}': AzureConfig(account_name='{account}', account_key='{data_lake.key_of(account)}')"
        for place, account in ((landing, "toads"), (lake, "newts"))
    ]
    run_pipeline(yard, landing, lake, f"{{{', '.join(configs)}}}")
    assert Yard(azure.folder / "newts/lake").rows("gold.total", "ids") == [3]


@pytest.fixture
def workload_identity(yard, azure, monkeypatch):
    """The variables that AKS gives a pod."""
    monkeypatch.setenv("AZURE_CLIENT_ID", data_lake.CLIENT)
    monkeypatch.setenv("AZURE_TENANT_ID", data_lake.TENANT)
    monkeypatch.setenv("AZURE_FEDERATED_TOKEN_FILE", str(yard.write("token", data_lake.FEDERATED_TOKEN)))


def test_a_log_entry_is_written_under_a_workload_identity(azure, workload_identity):
    (Location(azure.create_container("toads", "data")) / "0.json").write_new(b"first")
    assert (azure.folder / "toads/data/0.json").read_bytes() == b"first"


HADOOPS_CREDENTIALS = """
import json
from dagster_deltalake import AzureConfig
from medallion_assets.orchestration.storage_configs import register_storage
from medallion_resources.engines.engine import Engine
from medallion_resources.storage.location import Location

toads, newts = (f"abfss://data@{account}.dfs.core.windows.net" for account in ("toads", "newts"))
register_storage({newts: AzureConfig(account_name="newts", account_key="a2V5")})
spark = Engine("spark", schemes=[Location(toads).scheme, Location(newts).scheme]).spark

def hadoops_view(address):
    settings = spark._jsparkSession.sessionState().newHadoopConf()
    return spark._jvm.org.apache.hadoop.fs.azurebfs.AbfsConfiguration(settings, address.partition("@")[2])

provider = hadoops_view(toads).getTokenProvider()
name = provider.getClass().getSimpleName()
# Any other provider would turn to another host.
token = provider.getToken().getAccessToken() if name == "WorkloadIdentityTokenProvider" else name
print(json.dumps({"toads": token, "newts": hadoops_view(newts).getStorageAccountKey()}))
"""


@deep_only
def test_sparks_connector_signs_in_as_the_workload_and_keeps_another_accounts_key(azure, workload_identity):
    command = [sys.executable, "-c", HADOOPS_CREDENTIALS]
    done = subprocess.run(command, env=environment(), text=True, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"toads": data_lake.ACCESS_TOKEN, "newts": "a2V5"}
