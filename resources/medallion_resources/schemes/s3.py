"""S3, and stores that speak its protocol."""

import functools
import os
from typing import Any, Self

from pyarrow import fs

from medallion_resources.errors import WrongSetting
from medallion_resources.schemes.base import Scheme


class S3(Scheme):
    """Every library takes its credentials from AWS's usual chain, and all are given one region."""

    spellings = ("s3", "s3a")
    connector = "hadoop-aws"

    @classmethod
    def parse(cls, rest: str) -> tuple[Self, str]:
        bucket = rest.partition("/")[0]
        if "@" in bucket or (":" in bucket and "@" in rest):
            raise WrongSetting("An S3 address must not hold credentials. Set AWS_ACCESS_KEY_ID and its secret instead.")
        return cls(), rest

    def on_spark(self, path: str) -> str:
        return f"s3a://{path}"

    def filesystem(self) -> Any:
        return _filesystem(_endpoint(), _region())

    def delta_options(self) -> dict[str, str]:
        """For another endpoint than AWS's own, delta-rs would look no further than the environment."""
        return {"AWS_REGION": _region(), "AWS_FORCE_CREDENTIAL_LOAD": "true"}

    def store_settings(self) -> dict[str, Any]:
        """For obstore, which knows no profiles. They serve one request, so they need no renewal."""
        settings: dict[str, Any] = {"region": _region()}
        if found := _session().get_credentials():
            now = found.get_frozen_credentials()
            settings |= {"access_key_id": now.access_key, "secret_access_key": now.secret_key}
            settings |= {"session_token": now.token} if now.token else {}
        return settings

    def spark_settings(self) -> dict[str, str]:
        settings = {
            "aws.credentials.provider": "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider",
            "endpoint.region": _region(),
        }
        if endpoint := _endpoint():
            settings |= {"endpoint": endpoint, "path.style.access": "true"}
        return {f"spark.hadoop.fs.s3a.{key}": value for key, value in settings.items()}


def _endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL")


def _region() -> str:
    named = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return named or _region_of_profile(os.environ.get("AWS_PROFILE"), os.environ.get("AWS_CONFIG_FILE"))


@functools.cache
def _region_of_profile(*_chosen_by: str | None) -> str:
    return str(_session().get_config_variable("region") or "us-east-1")


def _session() -> Any:
    import botocore.session  # It is slow to import, and a local lake does not need it.

    return botocore.session.Session()


@functools.cache
def _filesystem(endpoint: str | None, region: str) -> Any:
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)
