"""Azure Blob Storage and Data Lake Storage."""

import functools
import os
import re
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from pyarrow import fs

from medallion_resources.errors import WrongSetting
from medallion_resources.schemes.base import Scheme

_AUTHORITY = re.compile(r"(?P<container>[a-z0-9-]+)(@(?P<account>[a-z0-9]+)\.(dfs|blob)\.core\.windows\.net)?")
_KEY = "AZURE_STORAGE_ACCOUNT_KEY"
_TOKEN_PROVIDERS = "org.apache.hadoop.fs.azurebfs.oauth2"


@dataclass(frozen=True)
class Azure(Scheme):
    """One storage account. Its credentials are its key, a service principal or else the machine's managed identity.

    delta-rs, obstore and Sail find them in the environment by themselves.
    """

    account: str
    spellings = ("abfss", "abfs", "az")
    connector = "hadoop-azure"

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

    def address(self, path: str) -> str:
        container, slash, inside = path.partition("/")
        return f"abfss://{container}@{self.account}.dfs.core.windows.net{slash}{inside}"

    def on_spark(self, path: str) -> str:
        is_plain_http = urlsplit(_endpoint()).scheme == "http"
        return self.address(path).replace("abfss", "abfs", 1) if is_plain_http else self.address(path)

    def filesystem(self) -> Any:
        return _filesystem(self.account, os.environ.get(_KEY), _endpoint())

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
            super().move(path, target)
        except NotImplementedError:  # Only an account with hierarchical namespace can rename.
            container = path.partition("/")[0]
            with self._store(container) as store:
                store.rename(path.removeprefix(f"{container}/"), target.removeprefix(f"{container}/"))

    def spark_settings(self) -> dict[str, str]:
        """Hadoop fills in each `${env.NAME}` where it uses the setting."""
        if os.environ.get(_KEY):
            settings = {"account.key": f"${{env.{_KEY}}}"}
        elif os.environ.get("AZURE_CLIENT_SECRET"):
            settings = {
                "account.auth.type": "OAuth",
                "account.oauth.provider.type": f"{_TOKEN_PROVIDERS}.ClientCredsTokenProvider",
                "account.oauth2.client.id": "${env.AZURE_CLIENT_ID}",
                "account.oauth2.client.secret": "${env.AZURE_CLIENT_SECRET}",
                "account.oauth2.client.endpoint": "https://login.microsoftonline.com/${env.AZURE_TENANT_ID}/oauth2/token",
            }
        else:
            settings = {
                "account.auth.type": "OAuth",
                "account.oauth.provider.type": f"{_TOKEN_PROVIDERS}.MsiTokenProvider",
            }
        if _endpoint():
            url = urlsplit(_endpoint())
            settings |= {
                "abfs.endpoint": url.netloc,
                "always.use.https": str(url.scheme == "https").lower(),
                "networking.library": "JDK_HTTP_URL_CONNECTION",  # The other one cannot do without TLS.
            }
        return {f"spark.hadoop.fs.azure.{key}": value for key, value in settings.items()}


def _endpoint() -> str:
    """An emulator's, such as http://127.0.0.1:10000/ACCOUNT. It is empty for Azure's own."""
    return os.environ.get("AZURE_STORAGE_ENDPOINT", "")


@functools.cache
def _filesystem(account: str, key: str | None, endpoint: str) -> Any:
    if not endpoint:
        return fs.AzureFileSystem(account, account_key=key)
    url = urlsplit(endpoint)
    return fs.AzureFileSystem(
        account,
        account_key=key,
        blob_storage_authority=url.netloc,
        dfs_storage_authority=url.netloc,
        blob_storage_scheme=url.scheme,
        dfs_storage_scheme=url.scheme,
    )
