import pytest

from medallion_resources.delta.lake import Lake
from medallion_resources.errors import WrongSetting
from medallion_resources.storage.location import Location


@pytest.mark.parametrize(
    "typed",
    ["az://lake/a b/", "abfs://lake@toads.blob.core.windows.net/a b", "abfss://lake@toads.dfs.core.windows.net/a b"],
)
def test_every_spelling_of_a_place_on_azure_is_one_location(typed, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "toads")
    location = Location.parse(typed)
    assert location.address == "abfss://lake@toads.dfs.core.windows.net/a b"
    assert location.path == "lake/a b"


@pytest.mark.parametrize(
    "typed",
    ["s3://me:s3cr3t@bucket/a", "gs://me:s3cr3t@bucket", "az://me:s3cr3t@lake/a", "az://lake/a?sv=1&sig=s3cr3t"],
)
def test_credentials_in_an_address_are_refused_and_not_repeated(typed):
    with pytest.raises(WrongSetting, match="credentials") as refusal:
        Location.parse(typed)
    assert "s3cr3t" not in str(refusal.value)


def test_a_container_needs_its_account(monkeypatch):
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_NAME", raising=False)
    with pytest.raises(WrongSetting, match="Set AZURE_STORAGE_ACCOUNT_NAME"):
        Location.parse("az://lake/a")


@pytest.mark.parametrize("name", ["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_CLIENT_SECRET"])
def test_sparks_command_line_names_an_azure_secret_without_holding_it(name, monkeypatch):
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY", raising=False)
    monkeypatch.setenv(name, "s3cr3t")
    settings = Location("abfss://lake@toads.dfs.core.windows.net").scheme.spark_settings()
    assert f"${{env.{name}}}" in settings.values()
    assert "s3cr3t" not in str(settings)


def test_a_lake_on_google_cloud_storage_is_refused():
    with pytest.raises(WrongSetting, match="can be a landing folder, but cannot hold Delta tables"):
        Lake(Location.parse("gs://bucket/lake"))
