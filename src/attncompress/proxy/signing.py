"""An AWS signature covers the host, the path and the body. So a request is signed again, or not changed at all."""

import re
from threading import Lock
from typing import Any, NamedTuple

import httpx
from cachetools import LRUCache
from starlette.requests import HTTPConnection

from attncompress.proxy.apis import Refusal

_SCOPE = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/([^/]+)/bedrock/aws4_request")
_OF_THE_SIGNATURE = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")


class Scope(NamedTuple):
    key_id: str
    region: str


def is_signed(request: HTTPConnection) -> bool:
    in_query = b"X-Amz-Signature=" in request.scope["query_string"]
    return in_query or request.headers.get("authorization", "").startswith("AWS4-")


def bedrock_scope(request: HTTPConnection) -> Scope | None:
    found = _SCOPE.match(request.headers.get("authorization", ""))
    return Scope(found[1], found[2]) if found else None


class Signer:
    """Signs with the credentials that botocore finds for this process."""

    def __init__(self) -> None:
        # By the client's key: once it has a new one, as after a login, ours are looked up again too.
        self._credentials: LRUCache[str, Any] = LRUCache(64)
        self._lock = Lock()

    def sign(self, request: httpx.Request, scope: Scope) -> None:
        """Blocks while credentials are fetched."""
        try:
            from botocore.auth import SigV4Auth
            from botocore.awsrequest import AWSRequest
            from botocore.exceptions import BotoCoreError, ClientError
            from botocore.session import Session
        except ImportError:
            raise Refusal(403, "signing for AWS needs the extra: pip install '.[bedrock]'") from None
        try:
            with self._lock:
                found = self._credentials.get(scope.key_id) or Session().get_credentials()
                self._credentials[scope.key_id] = found
            credentials = found and found.get_frozen_credentials()
        except (BotoCoreError, ClientError, OSError, RuntimeError, ValueError) as error:
            self.forget(scope)
            # Its words may quote a credential helper's output.
            raise Refusal(403, f"cannot load AWS credentials to sign with: {type(error).__name__}") from None
        if not credentials:
            raise Refusal(403, "found no AWS credentials to sign with; set AWS_PROFILE for the proxy")
        for name in _OF_THE_SIGNATURE:
            request.headers.pop(name, None)
        covered = {k: v for k, v in request.headers.items() if k in ("host", "content-type") or k.startswith("x-amz")}
        signed = AWSRequest(request.method, str(request.url), covered, request.content)
        SigV4Auth(credentials, "bedrock", scope.region).add_auth(signed)
        request.headers.update(dict(signed.headers.items()))

    def forget(self, scope: Scope) -> None:
        with self._lock:
            self._credentials.pop(scope.key_id, None)
