"""Sign a request for AWS again. A signature covers the host, the path and the body, so any change voids it."""

import re
from threading import Lock
from typing import Any, NamedTuple

import httpx
from cachetools import LRUCache
from starlette.requests import HTTPConnection

from attncompress.proxy.apis import Refusal

_SCOPE = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/([^/]+)/bedrock/aws4_request")
_SIGNATURE_HEADERS = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")


class Scope(NamedTuple):
    """The access key and the region that a client has signed a request with."""

    key_id: str
    region: str


def is_signed(request: HTTPConnection) -> bool:
    """Whether a request has an AWS signature, in a header or in its query."""
    in_query = b"X-Amz-Signature=" in request.scope["query_string"]
    return in_query or request.headers.get("authorization", "").startswith("AWS4-")


def bedrock_scope(request: HTTPConnection) -> Scope | None:
    """The scope of a request's signature, if it is signed for Bedrock."""
    found = _SCOPE.match(request.headers.get("authorization", ""))
    return Scope(found[1], found[2]) if found else None


class Signer:
    """Signs with the credentials that botocore finds for this process."""

    def __init__(self) -> None:
        # By the client's key id: once the client has a new key, as after a login, the proxy looks its own up again.
        self._credentials: LRUCache[str, Any] = LRUCache(64)
        self._lock = Lock()

    def sign(self, request: httpx.Request, scope: Scope) -> None:
        """Replace a request's signature with the proxy's own. Blocks while credentials are fetched."""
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
            # The error's own text may quote a credential helper's output.
            raise Refusal(403, f"cannot load AWS credentials to sign with: {type(error).__name__}") from None
        if not credentials:
            raise Refusal(403, "found no AWS credentials to sign with; set AWS_PROFILE for the proxy")
        for name in _SIGNATURE_HEADERS:
            request.headers.pop(name, None)
        covered = {
            name: value
            for name, value in request.headers.items()
            if name in ("host", "content-type") or name.startswith("x-amz")
        }
        signed = AWSRequest(method=request.method, url=str(request.url), headers=covered, data=request.content)
        SigV4Auth(credentials, "bedrock", scope.region).add_auth(signed)
        request.headers.update(dict(signed.headers.items()))

    def forget(self, scope: Scope) -> None:
        """Drop the credentials kept for this client's key, so that the next request looks them up again."""
        with self._lock:
            self._credentials.pop(scope.key_id, None)
