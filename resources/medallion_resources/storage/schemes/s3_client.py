"""All that is done through botocore, AWS's own client.

botocore is slow to import and a local lake does not need it, so this module is imported on first use. No other module
imports botocore. A second thread therefore waits for this one import, and never sees a part of botocore half loaded.
"""

import functools
import re
from typing import Any

import botocore.session
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from medallion_resources.errors import WrongSetting

# An access key, its secret and a session token. Without them, AWS's usual chain gives the credentials.
Keys = tuple[str | None, str | None, str | None]

_AWS_REGION = re.compile(r"[a-z]+(-[a-z]+)+-\d+")


def put_object(endpoint: str | None, region: str, keys: Keys, path: str, data: bytes, only_if_new: bool) -> None:
    """Write the object at `bucket/key`. Raises `FileExistsError` if it has to be new and is not, or else `OSError`."""
    bucket, _, key = path.partition("/")
    condition = {"IfNoneMatch": "*"} if only_if_new else {}
    try:
        _client(endpoint, region, *keys).put_object(Bucket=bucket, Key=key, Body=data, **condition)
    except ClientError as error:
        is_taken = error.response["Error"]["Code"] in ("PreconditionFailed", "ConditionalRequestConflict")
        raise (FileExistsError if is_taken else OSError)(f"s3://{path}: {error}") from error
    except BotoCoreError as error:
        raise OSError(f"s3://{path}: {error}") from error


def region_of_profile() -> str | None:
    """The region in the AWS profile that the environment chooses."""
    try:
        region: str | None = botocore.session.Session().get_config_variable("region")
    except BotoCoreError as error:  # The profile is missing, or its file cannot be parsed.
        raise WrongSetting(f"AWS's settings cannot be read: {error}. Check AWS_PROFILE and AWS_CONFIG_FILE.") from error
    return region


def region_of_bucket(bucket: str, endpoint: str | None, asking_in: str) -> str | None:
    """Ask the region `asking_in` for the bucket's own. S3 names that even as it refuses a request without credentials.

    None if the store names none of AWS's regions. Raises `ConnectionError` if it does not answer.
    """
    config = Config(signature_version=UNSIGNED, connect_timeout=5, read_timeout=5, retries={"total_max_attempts": 2})
    try:
        client = botocore.session.Session().create_client("s3", asking_in, endpoint_url=endpoint, config=config)
        response = client.head_bucket(Bucket=bucket)
    except ClientError as refusal:
        response = refusal.response
    except (BotoCoreError, ValueError) as error:
        raise ConnectionError(str(error)) from error
    region: str = response["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region", "")
    return region if _AWS_REGION.fullmatch(region) else None


@functools.cache
def _client(endpoint: str | None, region: str, key: str | None, secret: str | None, token: str | None) -> Any:
    keys = {"aws_access_key_id": key, "aws_secret_access_key": secret, "aws_session_token": token}
    config = Config(request_checksum_calculation="when_required")  # Not every store takes AWS's newer checksums.
    return botocore.session.Session().create_client("s3", region, endpoint_url=endpoint, config=config, **keys)
