"""Which HTTP requests get in: who may ask, how large a body may be, and how much may wait."""

import asyncio
import binascii
from base64 import b64decode
from ipaddress import ip_address
from secrets import compare_digest
from urllib.parse import urlsplit

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inerd_train.serving.serve_settings import TOKEN_VARIABLE, ServeSettings
from inerd_train.serving.shared_decoder import log_fault

# These read no body and tell nothing of the model. Label Studio's webhooks carry no credentials.
OPEN_PATHS = frozenset({"/", "/page.js", "/health", "/openapi.json", "/webhook"})
# What a request counts for at least, so that the number of requests is bounded too.
SMALLEST_REQUEST_BYTES = 4_000
BODY_PAUSE_SECONDS = 30


class Admission:
    """ASGI middleware. It refuses a request before its body is read, wherever the headers allow that."""

    def __init__(self, app: ASGIApp, settings: ServeSettings, token: str) -> None:
        self._app, self._settings, self._token = app, settings, token.encode()
        self._queued_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, is_open = Headers(scope=scope), scope["path"] in OPEN_PATHS
        try:
            if not self._token:
                _check_local(headers)
            elif not is_open or "authorization" in headers:  # Label Studio tries its password on /health.
                self._check_token(headers.get("authorization", ""))
            if is_open or scope["method"] != "POST":
                return await self._app(scope, receive, send)
            if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
                raise HTTPException(415, "send JSON, with the header Content-Type: application/json")
            self._check_size(int(headers.get("content-length", 0)), self._queued_bytes)
            await self._run_counted(scope, receive, send)
        except HTTPException as refusal:
            await JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)(scope, receive, send)
        except asyncio.CancelledError:  # After a second Ctrl-C.
            await JSONResponse({"detail": "the server has stopped"}, 503)(scope, receive, send)
        except Exception as error:
            log_fault(error)
            await JSONResponse({"detail": "the server failed. Its log says where."}, 500)(scope, receive, send)

    def _check_token(self, authorization: str) -> None:
        scheme, _, credentials = authorization.partition(" ")
        offered = credentials.strip().encode("latin-1")
        if scheme.lower() == "basic":
            try:
                offered = b64decode(offered).partition(b":")[2]
            except binascii.Error:
                offered = b""
        if scheme.lower() not in ("basic", "bearer") or not compare_digest(offered, self._token):
            # No Basic challenge: a browser would remember the password, and send it for other sites' pages too.
            advice = "the token is missing or wrong. Send it as Authorization: Bearer TOKEN."
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    def _check_size(self, size: int, others: int) -> None:
        if size > (limit := self._settings.max_body_bytes):
            raise HTTPException(413, f"the body is over {limit:,} bytes. Send less at once, or raise --max-body-bytes.")
        if others and others + max(size, SMALLEST_REQUEST_BYTES) > self._settings.max_queue_bytes:
            raise HTTPException(503, "the queue is full. Try again shortly.", {"Retry-After": "1"})

    async def _run_counted(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Bytes count as they arrive, so a length that is only declared keeps nobody out."""
        size, counted, whole = 0, SMALLEST_REQUEST_BYTES, False

        async def counting_receive() -> Message:
            nonlocal size, counted, whole
            if whole:
                return await receive()
            try:
                async with asyncio.timeout(BODY_PAUSE_SECONDS):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "the rest of the body did not arrive", {"Connection": "close"}) from None
            size, whole = size + len(message.get("body", b"")), not message.get("more_body")
            self._check_size(size, self._queued_bytes - counted)
            self._queued_bytes += max(size - counted, 0)
            counted = max(size, counted)
            return message

        self._queued_bytes += counted
        try:
            await self._app(scope, counting_receive, send)
        finally:
            self._queued_bytes -= counted


def _check_local(headers: Headers) -> None:
    """Any page that the user opens can post to loopback, or point its own host name there."""
    host = headers.get("host", "")
    if not _names_loopback(host):
        raise HTTPException(
            403, f"without {TOKEN_VARIABLE}, the server answers only to localhost or a loopback address"
        )
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        raise HTTPException(403, "the pages of other sites may not call this server")


def _names_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
