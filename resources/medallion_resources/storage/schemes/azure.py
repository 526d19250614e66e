"""Azure Blob Storage and Data Lake Storage."""

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from pyarrow import fs

from medallion_resources.errors import WrongSetting
from medallion_resources.storage.schemes.base import Scheme

_AUTHORITY = re.compile(r"(?P<container>[a-z0-9-]+)(@(?P<account>[a-z0-9]+)\.(dfs|blob)\.core\.windows\.net)?")
_KEY = "AZURE_STORAGE_ACCOUNT_KEY"
_TOKEN_FILE = "AZURE_FEDERATED_TOKEN_FILE"
_CREDENTIALS = ("account_key", "client_id", "client_secret", "tenant_id")
_TOKEN_PROVIDERS = "org.apache.hadoop.fs.azurebfs.oauth2"


@dataclass(frozen=True)
class Azure(Scheme):
    """One storage account. Its credentials come from its config, or else from the environment.

    The environment is searched for the account's key, a service principal, a workload identity and the machine's
    managed identity, in that order. Arrow, delta-rs, obstore and Sail find the last three by themselves.
    """

    account: str
    spellings = ("abfss", "abfs", "az")
    connector = "hadoop-azure"
    config_class = "AzureConfig"
    config_fields = ("account_name", "container_name", *_CREDENTIALS, "federated_token_file")

    @classmethod
    def parse(cls, rest: str) -> tuple[Self, str]:
        authority, slash, inside = rest.partition("/")
        named = _AUTHORITY.fullmatch(authority)
        if named is None or re.search(r"[?&]sig=", inside):
            raise WrongSetting(
                "An Azure address is abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH or az://CONTAINER/PATH, "
                f"and holds no credentials. Set {_KEY} for those."
            )
        account = named["account"] or os.environ.get("AZURE_STORAGE_ACCOUNT_NAME")
        if not account:
            raise WrongSetting(f"Set AZURE_STORAGE_ACCOUNT_NAME to the account that has the container {authority}.")
        return cls(account), named["container"] + slash + inside

    @property
    def place(self) -> str:
        return f"the Azure account {self.account}"

    def check_config(self, settings: Mapping[str, object]) -> None:
        self._require_own(settings, "account_name", self.account)
        if "federated_token_file" in settings or (settings.keys() & _CREDENTIALS) == {"client_id"}:
            raise WrongSetting(
                f"A workload or managed identity cannot be chosen for {self.place} alone, because Arrow takes it from "
                f"the environment. Set AZURE_CLIENT_ID there, and for a workload AZURE_TENANT_ID and {_TOKEN_FILE}."
            )
        if settings.keys() & {"client_id", "client_secret", "tenant_id"}:
            self._require_all(settings, "client_id", "client_secret", "tenant_id")

    @property
    def is_set_by_environment(self) -> bool:
        return not self._credentials() and self._own_endpoint() == _endpoint()

    def address(self, path: str) -> str:
        container, slash, inside = path.partition("/")
        return f"abfss://{container}@{self.account}.dfs.core.windows.net{slash}{inside}"

    def on_spark(self, path: str) -> str:
        is_plain_http = urlsplit(_endpoint()).scheme == "http"
        return self.address(path).replace("abfss", "abfs", 1) if is_plain_http else self.address(path)

    def filesystem(self) -> Any:
        credentials = self._credentials()
        if not credentials and self._has_key_in_environment():
            credentials = {"account_key": os.environ[_KEY]}
        return _filesystem(self.account, _endpoint(), **credentials)

    # On an account without hierarchical namespace, Hadoop marks a folder with an empty blob of the same name.
    # Arrow takes that for a file.

    def info(self, path: str) -> Any:
        found = super().info(path)
        if found.is_file and not found.size and self.listing(path, recursive=False):
            return fs.FileInfo(path, fs.FileType.Directory)
        return found

    def listing(self, path: str, recursive: bool) -> list[Any]:
        found = super().listing(path, recursive)
        folders = {info.path for info in found if not info.is_file}
        return [info for info in found if not (info.is_file and info.path in folders)]

    def delete(self, path: str) -> None:
        if super().info(path).is_file and self.info(path).type == fs.FileType.Directory:
            self.filesystem().delete_file(path)
        super().delete(path)

    def move(self, path: str, target: str) -> None:
        try:
            self._rename(path, target)
        except NotImplementedError:  # Only an account with hierarchical namespace can rename.
            container = path.partition("/")[0]
            with self._store(container) as store:
                store.rename(path.removeprefix(f"{container}/"), target.removeprefix(f"{container}/"))

    def _rename(self, path: str, target: str) -> None:
        """With hierarchical namespace, folders are real. Writing a file makes those above it, but renaming does not."""
        try:
            super().move(path, target)
        except OSError:
            if not self.info(path).is_file:
                raise
            self.filesystem().create_dir(target.rpartition("/")[0])
            super().move(path, target)

    def delta_options(self) -> dict[str, str]:
        """delta-rs and obstore add the environment's key to these, and prefer a key to any other credentials."""
        credentials = self._credentials()
        wants_other_credentials = bool(credentials) or not self._has_key_in_environment()
        if os.environ.get(_KEY) and wants_other_credentials and "account_key" not in credentials:
            raise WrongSetting(
                f"{_KEY} is set, and would be used for the tables in {self.place} too. Unset it, and give each "
                "account its own AzureConfig in ma.definitions(storage=)."
            )
        settings = credentials | ({"endpoint": self._own_endpoint()} if _endpoint() else {})
        return {f"azure_storage_{name}": value for name, value in settings.items()}

    def store_settings(self) -> dict[str, Any]:
        return dict(self.delta_options())

    def spark_settings(self) -> dict[str, str]:
        """Hadoop fills in each `${env.NAME}` where it uses the setting."""
        client, tenant = "${env.AZURE_CLIENT_ID}", "${env.AZURE_TENANT_ID}"
        if os.environ.get(_KEY):
            settings = {"account.key": f"${{env.{_KEY}}}"}
        elif os.environ.get("AZURE_CLIENT_SECRET"):
            settings = _service_principal(client, "${env.AZURE_CLIENT_SECRET}", tenant)
        elif os.environ.get(_TOKEN_FILE):
            settings = _token_provider("WorkloadIdentityTokenProvider") | {
                "account.oauth2.client.id": client,
                "account.oauth2.msi.tenant": tenant,
                "account.oauth2.msi.authority": f"{_authority()}/",
                "account.oauth2.token.file": f"${{env.{_TOKEN_FILE}}}",
            }
        else:
            settings = _token_provider("MsiTokenProvider")
            if os.environ.get("AZURE_CLIENT_ID"):  # One of several identities that are assigned to the machine.
                settings["account.oauth2.client.id"] = client
        if _endpoint():
            url = urlsplit(_endpoint())
            settings |= {
                "abfs.endpoint": url.netloc,
                "always.use.https": str(url.scheme == "https").lower(),
                "networking.library": "JDK_HTTP_URL_CONNECTION",  # The other one cannot do without TLS.
            }
        return {f"spark.hadoop.fs.azure.{key}": value for key, value in settings.items()}

    def session_settings(self) -> dict[str, str]:
        credentials = self._credentials()
        if "account_key" in credentials:
            settings = {"account.auth.type": "SharedKey", "account.key": credentials["account_key"]}
        else:
            settings = _service_principal(**credentials) if credentials else {}
        return {f"fs.azure.{key}.{self.account}.dfs.core.windows.net": value for key, value in settings.items()}

    def _credentials(self) -> dict[str, str]:
        """The credentials in the account's config: its key, or a service principal, or none."""
        config = self.config
        if "account_key" in config:
            return {"account_key": config["account_key"]}
        return {name: config[name] for name in _CREDENTIALS if name in config}

    def _own_endpoint(self) -> str:
        """The endpoint for this account. An emulator has each account under a path with the account's name."""
        url = urlsplit(_endpoint())
        return f"{url.scheme}://{url.netloc}/{self.account}" if url.path.strip("/") else _endpoint()

    def _has_key_in_environment(self) -> bool:
        """A key opens one account, so it is not this account's if the environment names another."""
        owner = os.environ.get("AZURE_STORAGE_ACCOUNT_NAME") or self.account
        return bool(os.environ.get(_KEY)) and owner == self.account


def _service_principal(client_id: str, client_secret: str, tenant_id: str) -> dict[str, str]:
    """Hadoop's settings for signing in as an application."""
    return _token_provider("ClientCredsTokenProvider") | {
        "account.oauth2.client.id": client_id,
        "account.oauth2.client.secret": client_secret,
        "account.oauth2.client.endpoint": f"{_authority()}/{tenant_id}/oauth2/token",
    }


def _token_provider(name: str) -> dict[str, str]:
    return {"account.auth.type": "OAuth", "account.oauth.provider.type": f"{_TOKEN_PROVIDERS}.{name}"}


def _authority() -> str:
    """Where tokens come from."""
    return (os.environ.get("AZURE_AUTHORITY_HOST") or "https://login.microsoftonline.com").rstrip("/")


def _endpoint() -> str:
    """The endpoint of an emulator, such as http://127.0.0.1:10000/ACCOUNT. It is empty for Azure itself."""
    return os.environ.get("AZURE_STORAGE_ENDPOINT", "")


@functools.cache
def _filesystem(account: str, endpoint: str, **credentials: str) -> Any:
    if not endpoint:
        return fs.AzureFileSystem(account, **credentials)
    url = urlsplit(endpoint)
    return fs.AzureFileSystem(
        account,
        **credentials,
        blob_storage_authority=url.netloc,
        dfs_storage_authority=url.netloc,
        blob_storage_scheme=url.scheme,
        dfs_storage_scheme=url.scheme,
    )
