"""moto's S3 on loopback, with a way to step in between the requests of an update."""

import contextlib
import functools
import logging
import threading

import boto3
import pytest
from moto.server import create_backend_app
from pyarrow import fs
from werkzeug.serving import make_server

from faults import as_another_process
from medallion_resources.delta.table_version import TableVersion

SECRET = "s3cr3t-for-tests"


class S3:
    def __init__(self):
        self._moto = create_backend_app("s3")
        self._turn = threading.Lock()
        self._watch = None
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server.port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.env["AWS_ENDPOINT_URL"],
            aws_access_key_id="test",
            aws_secret_access_key=SECRET,
        )

    @contextlib.contextmanager
    def before_request(self, number, among, intrude):
        """Of the requests that `among` matches, hold back the one with this number until `intrude` has returned.

        Yields those requests, as `GET /bucket/key?query`.
        """
        seen, faults = [], []

        def watch(request):
            if among.search(request):
                seen.append(request)
                if len(seen) == number + 1:
                    self._watch = None
                    try:
                        with as_another_process():
                            intrude()
                    except Exception as fault:
                        faults.append(fault)

        self._watch = watch
        try:
            yield seen
        finally:
            self._watch = None
        if faults:
            raise faults[0]

    def _answer(self, environ, start_response):
        if watch := self._watch:
            watch(f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}?{environ['QUERY_STRING']}")
        with self._turn:  # Each of S3's requests is atomic, and moto's are not.
            return list(self._moto(environ, start_response))


@contextlib.contextmanager
def serving():
    """A server with a `bucket`, which this process and its children are set to use."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3 = S3()
    threading.Thread(target=s3.server.serve_forever, daemon=True).start()
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in s3.env.items():
                patch.setenv(name, value)
            # Arrow would send a request again after three seconds, and so get past the one that is held back.
            patch.setattr(fs, "S3FileSystem", functools.partial(fs.S3FileSystem, request_timeout=300))
            # Python 3.11 locks a cached property for all instances, which would keep the intruder's thread waiting.
            for member in vars(TableVersion).values():
                if isinstance(member, functools.cached_property):
                    patch.setattr(member, "lock", contextlib.nullcontext(), raising=False)
            s3.client.create_bucket(Bucket="bucket")
            yield s3
    finally:
        s3.server.shutdown()
