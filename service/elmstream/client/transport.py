"""HTTP requests with retries and exponential backoff. Error replies become exceptions."""

import random
import ssl
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import msgspec

from elmstream.errors import ElmstreamError, InvalidInput, PositionConflict, Unavailable, Unreadable

# An address that has never answered is more likely mistyped than restarting.
FIRST_CONTACT_SECONDS = 3.0
# A 500 is a fault in the service, which waiting seldom cures.
TRIES_AFTER_500 = 3

_ERROR_TYPES = {kind.status: kind for kind in ElmstreamError.__subclasses__()}


class Transport:
    """Retries every request, so each must be idempotent."""

    def __init__(
        self,
        url: str,
        token: str | None,
        timeout: float,
        retry_seconds: float,
        on_retry: Callable[[ElmstreamError], None] | None = None,
    ) -> None:
        address = _parse(url)
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._retry_seconds = retry_seconds
        self._on_retry = on_retry
        self._reached = False
        self._http = httpx.Client(
            base_url=address,
            headers={b"Authorization": f"Bearer {token.strip()}".encode()} if token else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 5)),
            verify=_tls_context(address.scheme),
            # A proxy from the environment can't reach this machine's loopback.
            trust_env=address.host not in ("localhost", "127.0.0.1", "::1"),
        )

    def close(self) -> None:
        self._http.close()

    def request(
        self,
        method: str,
        path: str,
        content: bytes | None = None,
        content_type: str | None = None,
        query: Mapping[str, Any] | None = None,
        key: str | None = None,
    ) -> httpx.Response:
        """Return the successful response. Values of `query` that are None are left out."""
        headers = {b"Content-Type": content_type, b"Idempotency-Key": key}
        request = self._http.build_request(
            method,
            path,
            content=content,
            params={name: value for name, value in (query or {}).items() if value is not None},
            headers={name: value.encode() for name, value in headers.items() if value is not None},
        )
        tries, first_failure = 0, None
        while True:
            tries += 1
            delay = min(0.05 * 2 ** min(tries, 10), 5) * random.uniform(0.5, 1)
            try:
                response = self._http.send(request)
            except httpx.LocalProtocolError:
                detail = "The token and the key must be one line of text, with no padding."
                raise InvalidInput("invalid_header", detail) from None
            except httpx.TransportError as cause:
                if "CERTIFICATE_VERIFY_FAILED" in str(cause):
                    raise Unavailable(
                        "unreachable",
                        f"The certificate of {self.url} was refused ({cause}). It must be current, "
                        "name this host, and come from a public CA or one in SSL_CERT_FILE.",
                    ) from None
                self._reached |= not isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
                error: ElmstreamError = Unavailable(
                    "unreachable",
                    f"No answer from {self.url} ({str(cause) or type(cause).__name__}). "
                    "Check the URL, or start the service with `elmstream serve`.",
                )
            else:
                self._reached = True
                status = response.status_code
                # An earlier try may have deleted it.
                if response.is_success or (method == "DELETE" and status == 404 and tries > 1):
                    return response
                error = self._error(response)
                transient = status >= 500 or status in (408, 429)
                if not transient or (status == 500 and tries >= TRIES_AFTER_500):
                    raise error
                delay += _retry_after(response)
            first_failure = first_failure or time.monotonic()
            limit = self._retry_seconds
            if not self._reached:
                limit = min(limit, FIRST_CONTACT_SECONDS)
            if time.monotonic() + delay > first_failure + limit:
                raise error
            if self._on_retry:
                self._on_retry(error)
            time.sleep(delay)

    def read(self, response: httpx.Response) -> dict[str, Any]:
        try:
            return msgspec.json.decode(response.content, type=dict)
        except msgspec.DecodeError:
            detail = f"The reply from {self.url} is not elmstream's. Check the URL."
            raise Unreadable("unexpected_reply", detail) from None

    def _error(self, response: httpx.Response) -> ElmstreamError:
        status = response.status_code
        kind = _ERROR_TYPES.get(status, Unavailable if status > 500 else ElmstreamError)
        try:
            problem = self.read(response)
            code, detail = problem.pop("code"), problem.pop("detail")
            members = {name: problem[name] for name in problem.keys() - {"type", "title", "status"}}
            return (PositionConflict if code == "position_conflict" else kind)(
                code, detail, **members
            )
        except (Unreadable, KeyError):
            return kind(
                "unexpected_reply",
                f"{self.url} answered {status} {response.reason_phrase}, and not as elmstream "
                "does. Check the URL, and any proxy in front of the service.",
            )


def _parse(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url if "://" in url else f"http://{url}")
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 2**16:
            return address
    except httpx.InvalidURL:
        pass
    raise InvalidInput("invalid_url", "The URL must look like http://127.0.0.1:8000.")


def _tls_context(scheme: str) -> ssl.SSLContext:
    """Trust SSL_CERT_FILE or SSL_CERT_DIR if one is set, and else the public CAs."""
    if scheme == "http":  # it is never used, so it trusts no CA: loading them takes 25 ms
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context = httpx.create_ssl_context()
    except OSError as cause:
        detail = f"SSL_CERT_FILE must name a file of PEM certificates ({cause})."
        raise InvalidInput("invalid_ca_file", detail) from None
    # Python 3.13 sets this flag, which refuses a CA made by a plain `openssl req -x509`.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _retry_after(response: httpx.Response) -> float:
    value = response.headers.get("retry-after", "0")
    try:
        if value.isdecimal():
            return float(value)
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return 0.0
