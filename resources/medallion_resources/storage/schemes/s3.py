"""S3, and stores that speak its protocol."""

import functools
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from pyarrow import fs

from medallion_resources.errors import WrongSetting
from medallion_resources.storage.schemes.base import Scheme

# S3 refuses to copy a larger object in one request.
_LARGEST_COPY_BYTES = 5 * 10**9
_BLOCK_BYTES = 16 * 2**20


@dataclass(frozen=True)
class S3(Scheme):
    """One bucket. Its credentials come from its config or else from AWS's usual chain."""

    bucket: str
    spellings = ("s3", "s3a")
    connector = "hadoop-aws"
    config_class = "S3Config"
    config_fields = ("access_key_id", "secret_access_key", "token", "region", "endpoint", "bucket")

    @classmethod
    def parse(cls, rest: str) -> tuple[Self, str]:
        bucket = rest.partition("/")[0]
        if "@" in bucket or (":" in bucket and "@" in rest):
            raise WrongSetting("An S3 address must not hold credentials. Set AWS_ACCESS_KEY_ID and its secret instead.")
        return cls(bucket), rest

    @property
    def place(self) -> str:
        return f"s3://{self.bucket}"

    @property
    def shows_only_whole_files(self) -> bool:
        return not self.bucket.endswith("--x-s3")  # That is a directory bucket, whose objects can be appended to.

    def check_config(self, settings: Mapping[str, object]) -> None:
        self._require_own(settings, "bucket", self.bucket)
        if settings.keys() & {"access_key_id", "secret_access_key", "token"}:
            self._require_all(settings, "access_key_id", "secret_access_key")

    @property
    def endpoint(self) -> str | None:
        """The URL of the store, or None for AWS itself."""
        return self.config.get("endpoint") or _default_endpoint()

    @property
    def region(self) -> str:
        """The region in the config, or else the region that the bucket says it is in, or else the environment's."""
        if region := self.config.get("region"):
            return region
        try:
            return _region_of_bucket(self.bucket, self.endpoint) or _default_region()
        except ConnectionError:  # The request that follows reports it, with its address.
            return _default_region()

    @property
    def is_set_by_environment(self) -> bool:
        is_default = self.endpoint == _default_endpoint() and self.region == _default_region()
        return is_default and "access_key_id" not in self.config

    def on_spark(self, path: str) -> str:
        return f"s3a://{path}"

    def filesystem(self) -> Any:
        return _filesystem(self.endpoint, self.region, *self._keys())

    def write_at_once(self, path: str, data: bytes, mode: Literal["create", "overwrite"]) -> None:
        """This uses botocore, because obstore lets AWS_ENDPOINT_URL_S3 override the endpoint that it is given."""
        from medallion_resources.storage.schemes import s3_client

        s3_client.put_object(self.endpoint, self.region, self._keys(), path, data, only_if_new=mode == "create")

    def move(self, path: str, target: str) -> None:
        """S3 cannot rename, so Arrow copies the object and deletes it."""
        try:
            super().move(path, target)
        except OSError:
            if not self._is_too_large_to_copy(path):
                raise
            self._upload_again(path, target)
            self.filesystem().delete_file(path)

    def copy(self, path: str, target: str) -> None:
        try:
            super().copy(path, target)
        except OSError:
            if not self._is_too_large_to_copy(path):
                raise
            self._upload_again(path, target)

    def delta_options(self) -> dict[str, str]:
        """For another endpoint than AWS's own, delta-rs would look no further than the environment."""
        key, _, token = self._keys()
        if key and not token and os.environ.get("AWS_SESSION_TOKEN"):
            raise WrongSetting(
                f"AWS_SESSION_TOKEN is set, and delta-rs would send it with the keys for {self.place}. Unset it, and "
                "give each bucket its own S3Config in ma.definitions(storage=)."
            )
        options = {"AWS_REGION": self.region, "AWS_FORCE_CREDENTIAL_LOAD": "true"}
        if self.endpoint:
            options |= {"AWS_ENDPOINT_URL": self.endpoint, "AWS_ENDPOINT_URL_S3": self.endpoint}
        if self._is_plain_http():
            options["AWS_ALLOW_HTTP"] = "true"
        names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
        return options | {name: value for name, value in zip(names, self._keys(), strict=True) if value}

    def spark_settings(self) -> dict[str, str]:
        settings = {
            "aws.credentials.provider": "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider",
            "endpoint.region": _default_region(),
        }
        if endpoint := _default_endpoint():
            settings |= {"endpoint": endpoint, "path.style.access": "true"}
        return {f"spark.hadoop.fs.s3a.{key}": value for key, value in settings.items()}

    def session_settings(self) -> dict[str, str]:
        if self.is_set_by_environment:
            return {}
        settings = {"endpoint.region": self.region}
        if self.endpoint:
            settings |= {"endpoint": self.endpoint, "path.style.access": "true"}
        key, secret, token = self._keys()
        if key and secret:
            provider = "TemporaryAWSCredentialsProvider" if token else "SimpleAWSCredentialsProvider"
            settings["aws.credentials.provider"] = f"org.apache.hadoop.fs.s3a.{provider}"
            settings |= {"access.key": key, "secret.key": secret} | ({"session.token": token} if token else {})
        return {f"fs.s3a.bucket.{self.bucket}.{name}": value for name, value in settings.items()}

    def _keys(self) -> tuple[str | None, str | None, str | None]:
        """The config's access key, its secret and its session token."""
        config = self.config
        return config.get("access_key_id"), config.get("secret_access_key"), config.get("token")

    def _is_plain_http(self) -> bool:
        """Whether the config itself asks for HTTP. The environment's endpoint needs AWS_ALLOW_HTTP for that."""
        return self.config.get("endpoint", "").startswith("http://")

    def _is_too_large_to_copy(self, path: str) -> bool:
        return bool((self.info(path).size or 0) > _LARGEST_COPY_BYTES)

    def _upload_again(self, path: str, target: str) -> None:
        """Copy an object through this process. Arrow uploads it in parts."""
        with (
            self.filesystem().open_input_stream(path, compression=None) as source,
            self.filesystem().open_output_stream(target, compression=None) as stream,
        ):
            shutil.copyfileobj(source, stream, _BLOCK_BYTES)


def _default_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def _default_region() -> str:
    named = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return named or _region_of_profile(os.environ.get("AWS_PROFILE"), os.environ.get("AWS_CONFIG_FILE"))


@functools.cache
def _region_of_profile(*_chosen_by: str | None) -> str:
    from medallion_resources.storage.schemes import s3_client

    return s3_client.region_of_profile() or "us-east-1"


@functools.cache
def _region_of_bucket(bucket: str, endpoint: str | None) -> str | None:
    from medallion_resources.storage.schemes import s3_client

    return s3_client.region_of_bucket(bucket, endpoint, asking_in=_default_region())


@functools.cache
def _filesystem(endpoint: str | None, region: str, key: str | None, secret: str | None, token: str | None) -> Any:
    keys = {"access_key": key, "secret_key": secret, "session_token": token}
    return fs.S3FileSystem(endpoint_override=endpoint, region=region, **keys)
