"""A loopback stand-in for one S3 bucket, with path-style addresses and S3's documented answers."""

import base64
import hashlib
import zlib
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

from .listener import Listener

NAME = "evalhub-tests"
ACCESS_KEY = "loopback"


class Bucket(Listener):
    def __init__(self):
        super().__init__(handler=_Handler)
        self.objects, self.is_refusing = {}, False

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": "not a secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        bucket, _, key = unquote(urlsplit(self.path).path)[1:].partition("/")
        objects = self.server.objects
        if self.server.is_refusing or f"Credential={ACCESS_KEY}/" not in self.headers.get("Authorization", ""):
            return self._refuse(403, "AccessDenied")
        if bucket != NAME:
            return self._refuse(404, "NoSuchBucket")
        if self.command == "DELETE":
            objects.pop(key, None)
            return self._answer(204)
        if self.command == "PUT":
            checksum = base64.b64encode(zlib.crc32(body).to_bytes(4)).decode()
            if self.headers.get("x-amz-checksum-crc32", checksum) != checksum:
                return self._refuse(400, "BadDigest")
            objects[key] = body
        if key not in objects:
            return self._refuse(404, "NoSuchKey")
        headers = {"ETag": f'"{hashlib.md5(objects[key]).hexdigest()}"', "Last-Modified": formatdate(usegmt=True)}
        return self._answer(200, b"" if self.command == "PUT" else objects[key], headers)

    do_GET = do_HEAD = do_PUT = do_DELETE = _serve

    def _refuse(self, status, code):
        body = f'<?xml version="1.0" encoding="UTF-8"?><Error><Code>{code}</Code><Message>{code}</Message></Error>'
        self._answer(status, body.encode(), {"Content-Type": "application/xml"})

    def _answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *arguments):
        pass
