"""What botocore finds wrong with AWS's settings is reported as an error of ours."""

import pytest

from medallion_resources.errors import WrongSetting
from medallion_resources.storage.schemes.s3 import S3


def test_a_missing_profile_is_a_wrong_setting(monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_REGION", raising=False)
    monkeypatch.delenv("AWS_DEFAULT_REGION", raising=False)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_PROFILE", "mistyped")
    with pytest.raises(WrongSetting, match=r"mistyped.*Check AWS_PROFILE"):
        S3("bucket").spark_settings()
