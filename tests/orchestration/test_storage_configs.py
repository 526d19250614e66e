"""What `ma.definitions(storage=)` takes and refuses. No test here makes a request; tests/slow/test_places.py does."""

import dagster as dg
import pytest
from dagster_deltalake import AzureConfig, GcsConfig, LocalConfig, S3Config

import medallion_assets as ma
from medallion_resources.errors import WrongSetting
from medallion_resources.storage.location import Location
from medallion_resources.storage.schemes import configs

TOADS = "abfss://lake@toads.dfs.core.windows.net"
KEYS = {"access_key_id": "me", "secret_access_key": "s3cr3t"}


@pytest.fixture
def define(yard, monkeypatch):
    monkeypatch.setattr(configs, "_BY_PLACE", {})
    return lambda storage: yard.definitions(yard.bronze(), storage=storage)


@pytest.mark.parametrize(
    ("place", "config", "cause"),
    [
        ("s3://a", AzureConfig(account_name="toads", account_key="s3cr3t"), "takes dagster-deltalake's S3Config"),
        ("s3://a", S3Config(allow_unsafe_rename=True, **KEYS), r"allow_unsafe_rename=\) is not supported"),
        ("s3://a", S3Config(secret_access_key="s3cr3t"), "also needs access_key_id="),
        ("s3://a", S3Config(bucket="b", **KEYS), "has bucket='b'"),
        (TOADS, AzureConfig(account_name="newts", account_key="s3cr3t"), "has account_name='newts'"),
        (TOADS, AzureConfig(account_name="toads", sas_key="s3cr3t"), r"sas_key=\) is not supported"),
        (TOADS, AzureConfig(account_name="toads", client_id="me", client_secret="s3cr3t"), "also needs tenant_id="),
        (TOADS, AzureConfig(account_name="toads", federated_token_file="/token"), "AZURE_FEDERATED_TOKEN_FILE"),
        ("gs://a", GcsConfig(service_account_key="s3cr3t"), r"service_account_key=\) is not supported"),
    ],
)
def test_a_config_that_cannot_work_is_refused_without_its_secret(define, place, config, cause):
    with pytest.raises(ma.DefinitionError, match=cause) as refusal:
        define({place: config})
    assert "s3cr3t" not in str(refusal.value)


def test_a_local_lake_runs_with_its_config(yard, define):
    yard.land("raw/a.csv", "n\n1")
    define({str(yard.lake): LocalConfig()}).resolve_implicit_global_asset_job_def().execute_in_process()
    assert yard.rows("bronze.raw", "n") == ["1"]


def test_one_bucket_takes_one_config(define):
    with pytest.raises(ma.DefinitionError, match="s3://a has two different configs"):
        define({"s3://a/lake": S3Config(**KEYS), "s3://a/landing": S3Config(region="eu-north-1")})


def test_a_variable_is_needed_only_once_the_place_is_used(define, monkeypatch):
    monkeypatch.delenv("TOADS_KEY", raising=False)
    define({TOADS: AzureConfig(account_name="toads", account_key=dg.EnvVar("TOADS_KEY"))})
    with pytest.raises(WrongSetting, match="TOADS_KEY, which is not set"):
        Location(TOADS).scheme.delta_options()


def test_a_configs_secret_is_not_on_sparks_command_line(define):
    define({TOADS: AzureConfig(account_name="toads", client_id="me", client_secret="s3cr3t", tenant_id="us")})
    scheme = Location(TOADS).scheme
    assert "s3cr3t" not in str(scheme.spark_settings())
    assert scheme.session_settings()["fs.azure.account.oauth2.client.secret.toads.dfs.core.windows.net"] == "s3cr3t"


def test_one_accounts_key_is_not_used_for_the_tables_of_another(monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "newts")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "s3cr3t")
    with pytest.raises(WrongSetting, match="give each account its own AzureConfig"):
        Location(TOADS).scheme.delta_options()


def test_the_environments_session_token_is_not_sent_with_other_keys(define, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "s3cr3t")
    define({"s3://a": S3Config(region="eu-north-1", **KEYS)})
    with pytest.raises(WrongSetting, match="give each bucket its own S3Config"):
        Location("s3://a").scheme.delta_options()
