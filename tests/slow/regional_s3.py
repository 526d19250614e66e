"""moto's S3 on loopback, made as strict as S3 about a request's region, its access key and the size of a copy."""

import contextlib
import logging
import re
import threading

import boto3
from moto.server import create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

SECRET = "s3cr3t-for-tests"


class RegionalS3:
    def __init__(self):
        self._moto, self._turn = create_backend_app("s3"), threading.Lock()
        self._buckets = {}
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.url = f"http://127.0.0.1:{self.server.port}"
        self.largest_copy = 5 * 2**30
        self.refused = []

    def create_bucket(self, name, region, access_key):
        """Only requests that are signed for this region, with this key, reach it."""
        self._buckets[name] = (access_key, region)
        client = boto3.client(
            "s3", region, endpoint_url=self.url, aws_access_key_id=access_key, aws_secret_access_key=SECRET
        )
        client.create_bucket(Bucket=name, CreateBucketConfiguration={"LocationConstraint": region})

    def _answer(self, environ, start_response):
        request = Request(environ)
        with self._turn:  # Each of S3's requests is atomic, and moto's are not.
            if refusal := self._refusal(request):
                request.get_data()
                return refusal(environ, start_response)
            return list(self._moto(environ, start_response))

    def _refusal(self, request):
        bucket = request.path.split("/")[1]
        if bucket not in self._buckets:
            return self._error(404, "NoSuchBucket", request)
        access_key, region = self._buckets[bucket]
        signed = re.search(r"Credential=([^/]+)/\d+/([^/]+)/", request.headers.get("Authorization", ""))
        if not signed:
            return Response(status=403, headers={"x-amz-bucket-region": region})
        if signed[1] != access_key:
            return self._error(403, "InvalidAccessKeyId", request)
        if request.headers.get("x-amz-security-token", f"of-{access_key}") != f"of-{access_key}":
            return self._error(400, "InvalidToken", request)
        if signed[2] != region:
            return self._error(400, "AuthorizationHeaderMalformed", request)
        if (source := request.headers.get("x-amz-copy-source")) and "partNumber" not in request.args:
            head = Request.from_values(f"/{source.lstrip('/')}", self.url, method="HEAD")
            head.environ["HTTP_AUTHORIZATION"] = request.headers["Authorization"]
            if Response.from_app(self._moto, head.environ).content_length > self.largest_copy:
                return self._error(400, "InvalidRequest", request)
        return None

    def _error(self, status, code, request):
        self.refused.append(f"{code}: {request.method} {request.path} by {request.user_agent.string[:20]}")
        return Response(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status)


@contextlib.contextmanager
def serving():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3 = RegionalS3()
    threading.Thread(target=s3.server.serve_forever, daemon=True).start()
    try:
        yield s3
    finally:
        s3.server.shutdown()
