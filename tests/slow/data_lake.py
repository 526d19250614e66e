"""A stand-in on loopback for Azure accounts with hierarchical namespace (ADLS Gen2), which Azurite cannot be.

It answers the requests that Arrow, delta-rs, obstore and Sail make, from a folder on the disk. As on Azure, folders are
real and outlive their files, writing a file makes the folders above it, and a rename into a missing folder fails. Each
account takes only its own key, or a token that this server has given out in the role of Microsoft Entra ID.
"""

import base64
import contextlib
import hmac
import json
import logging
import re
import shutil
import threading
from urllib.parse import unquote, urlsplit
from xml.sax.saxutils import escape

from werkzeug.http import http_date
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Request, Response

TENANT, CLIENT, FEDERATED_TOKEN, ACCESS_TOKEN = "toad-tenant", "toad-client", "from-kubernetes", "from-entra"
_SIGNED_HEADERS = (
    "Content-Encoding Content-Language Content-Length Content-MD5 Content-Type Date If-Modified-Since If-Match "
    "If-None-Match If-Unmodified-Since Range"
).split()


def key_of(account):
    return base64.b64encode(f"s3cr3t-of-{account}".encode()).decode()


class _Handler(WSGIRequestHandler):
    def handle_expect_100(self):
        """Werkzeug sends "100 Continue" itself, and Azure's client takes a second one for the answer."""
        return True


class DataLake:
    def __init__(self, folder):
        self.folder, self._blocks, self._turn = folder, {}, threading.Lock()
        self.server = make_server(
            "127.0.0.1", 0, Request.application(self._answer), threaded=True, request_handler=_Handler
        )
        self.url = f"http://127.0.0.1:{self.server.port}"
        self.renames = 0

    def create_container(self, account, name):
        (self.folder / account / name).mkdir(parents=True)
        return f"abfss://{name}@{account}.dfs.core.windows.net"

    def _answer(self, request):
        if request.path.startswith(f"/{TENANT}/oauth2/"):
            return _token(request.form)
        request.get_data()
        place = request.path
        if source := request.headers.get("x-ms-rename-source"):
            # Azure's client expects the account in the host's name, and leaves it out of the target's path.
            place = f"/{source.split('/')[1]}{place}"
        account, container, *_ = place.split("/")[1:]
        if not _is_authorised(request, account):
            return _error(403, "AuthenticationFailed")
        if not (self.folder / account / container).is_dir():
            return _error(404, "ContainerNotFound")
        with self._turn:
            answer = {"GET": self._get, "HEAD": self._get, "PUT": self._put, "DELETE": self._delete}[request.method]
            return answer(request, self.folder / place.strip("/"))

    def _get(self, request, path):
        if request.args.get("comp") == "list":
            return _listing(path, request.args)
        if request.args.get("resource") == "filesystem":
            return _paths(path, request.args)
        if not path.exists():
            return _error(404, "BlobNotFound")
        headers = _properties(path)
        if request.args.get("action") == "getAccessControl":  # How Arrow finds that the namespace is hierarchical.
            access = {"x-ms-owner": "me", "x-ms-group": "us", "x-ms-permissions": "rwxr-x---", "x-ms-acl": "user::rwx"}
            return Response(headers=headers | access)
        if request.args.get("restype") == "container":
            state = {"x-ms-lease-state": "available", "x-ms-lease-status": "unlocked"}
            return Response(
                headers=headers | state | {"x-ms-has-immutability-policy": "false", "x-ms-has-legal-hold": "false"}
            )
        if path.is_dir():
            return Response(headers=headers | {"x-ms-meta-hdi_isfolder": "true", "x-ms-resource-type": "directory"})
        data = path.read_bytes()
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("x-ms-range", request.headers.get("Range", "")))
        if not wanted:
            return Response(data, headers=headers)
        start, stop = int(wanted[1]), min(int(wanted[2] or len(data)) + 1, len(data))
        return Response(data[start:stop], 206, headers | {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"})

    def _put(self, request, path):
        part, headers = request.args.get("comp"), request.headers
        if part == "lease":
            return _lease(request, path)
        if part == "block":
            self._blocks[path, request.args["blockid"]] = request.data
            return Response(status=201, headers={"x-ms-request-server-encrypted": "true"})
        if headers.get("If-None-Match") == "*" and path.exists():
            return _error(409, "PathAlreadyExists" if "resource" in request.args else "BlobAlreadyExists")
        if source := headers.get("x-ms-rename-source"):
            if not path.parent.is_dir():
                return _error(404, "RenameDestinationParentPathNotFound")
            (self.folder / unquote(source).lstrip("/")).rename(path)
            self.renames += 1
            return Response(status=201, headers=_properties(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        if request.args.get("resource") == "directory":
            path.mkdir(exist_ok=True)
        elif source := headers.get("x-ms-copy-source"):
            shutil.copyfile(self.folder / unquote(urlsplit(source).path).lstrip("/"), path)
            return Response(status=202, headers=_properties(path))
        elif part == "blocklist":
            names = re.findall(r"<(?:Latest|Uncommitted)>(.*?)<", request.data.decode())
            path.write_bytes(b"".join(self._blocks[path, name] for name in names))
        else:
            path.write_bytes(request.data)
        return Response(status=201, headers=_properties(path))

    def _delete(self, request, path):
        is_data_lake_request = "recursive" in request.args
        if not path.exists():
            return _error(404, "PathNotFound" if is_data_lake_request else "BlobNotFound")
        if path.is_file():
            path.unlink()
        elif request.args.get("recursive") == "true" or not any(path.iterdir()):
            shutil.rmtree(path)
        else:
            return _error(409, "DirectoryNotEmpty")
        return Response(status=200 if is_data_lake_request else 202)


def _token(form):
    if (form.get("client_id"), form.get("client_assertion")) != (CLIENT, FEDERATED_TOKEN):
        return Response(json.dumps({"error": "invalid_client"}), 401, mimetype="application/json")
    token = {"token_type": "Bearer", "expires_in": 3600, "access_token": ACCESS_TOKEN}
    return Response(json.dumps(token), mimetype="application/json")


def _is_authorised(request, account):
    headers = request.headers
    if headers.get("Authorization") == f"Bearer {ACCESS_TOKEN}":
        return True
    lines = [request.method, *(headers.get(name, "") for name in _SIGNED_HEADERS)]
    lines[3] = "" if lines[3] == "0" else lines[3]
    own_headers = sorted((name.lower(), value) for name, value in headers if name.lower().startswith("x-ms-"))
    lines += [f"{name}:{value}" for name, value in own_headers]
    lines.append(f"/{account}{urlsplit(request.environ['RAW_URI']).path}")
    lines += [f"{name}:{value}" for name, value in sorted((key.lower(), each) for key, each in request.args.items())]
    signature = hmac.digest(base64.b64decode(key_of(account)), "\n".join(lines).encode(), "sha256")
    return headers.get("Authorization") == f"SharedKey {account}:{base64.b64encode(signature).decode()}"


def _lease(request, path):
    """Leases are granted and not enforced."""
    if not path.exists():
        return _error(404, "BlobNotFound")
    status = {"acquire": 201, "break": 202}.get(request.headers["x-ms-lease-action"], 200)
    lease = {"x-ms-lease-id": request.headers.get("x-ms-proposed-lease-id", ""), "x-ms-lease-time": "0"}
    return Response(status=status, headers=_properties(path) | lease)


def _listing(container, arguments):
    """With a delimiter, a folder is a prefix. Without, it is an empty blob that says that it is a folder."""
    prefix, is_flat = arguments.get("prefix", ""), "delimiter" not in arguments
    folder = container / prefix.rpartition("/")[0]
    entries = []
    for path in sorted(folder.glob("**/*" if is_flat else "*"), key=str):
        name = path.relative_to(container).as_posix()
        if not name.startswith(prefix) or name < arguments.get("startFrom", ""):
            continue
        if path.is_dir() and not is_flat:
            entries.append(f"<BlobPrefix><Name>{escape(name)}/</Name></BlobPrefix>")
            continue
        found = _properties(path)
        properties = {
            "Creation-Time": found["Last-Modified"],
            "Last-Modified": found["Last-Modified"],
            "Etag": found["ETag"],
            "ResourceType": "directory" if path.is_dir() else "file",
            "Content-Length": 0 if path.is_dir() else path.stat().st_size,
            "Content-Type": "application/octet-stream",
            "BlobType": "BlockBlob",
        }
        spelled = "".join(f"<{key}>{value}</{key}>" for key, value in properties.items())
        entries.append(f"<Blob><Name>{escape(name)}</Name><Properties>{spelled}</Properties></Blob>")
    body = f"<EnumerationResults><Blobs>{''.join(entries)}</Blobs><NextMarker/></EnumerationResults>"
    return Response(f'<?xml version="1.0" encoding="utf-8"?>{body}', mimetype="application/xml")


def _paths(container, arguments):
    """The Data Lake API's own listing."""
    folder = container / arguments.get("directory", "").strip("/")
    if not folder.exists():
        return _error(404, "PathNotFound")
    paths = []
    for path in (
        sorted(folder.glob("**/*" if arguments["recursive"] == "true" else "*")) if folder.is_dir() else [folder]
    ):
        found = _properties(path)
        entry = {
            "name": path.relative_to(container).as_posix(),
            "owner": "me",
            "group": "us",
            "permissions": "rwxr-x---",
        }
        entry |= {"lastModified": found["Last-Modified"], "etag": found["ETag"]}
        entry |= (
            {"contentLength": str(path.stat().st_size)}
            if path.is_file()
            else {"contentLength": "0", "isDirectory": "true"}
        )
        paths.append(entry)
    return Response(json.dumps({"paths": paths}), mimetype="application/json")


def _properties(path):
    status = path.stat()
    return {
        "ETag": f'"{status.st_mtime_ns:x}"',
        "Last-Modified": http_date(status.st_mtime),
        "x-ms-creation-time": http_date(status.st_mtime),
        "x-ms-blob-type": "BlockBlob",
        "x-ms-copy-id": "1",
        "x-ms-copy-status": "success",
        "x-ms-server-encrypted": "true",
        "x-ms-request-server-encrypted": "true",
    }


def _error(status, code):
    return Response(code, status, {"x-ms-error-code": code})


@contextlib.contextmanager
def serving(folder):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    lake = DataLake(folder)
    threading.Thread(target=lake.server.serve_forever, daemon=True).start()
    try:
        yield lake
    finally:
        lake.server.shutdown()
