"""`inerd serve`: check what can fail at once, load the model, and answer until a signal comes."""

import os
import re
import socket
import sys
from ipaddress import ip_address
from typing import TYPE_CHECKING

from inerd_train.decoding.tagger import Tagger, fetch_trained_model
from inerd_train.runtime import libraries
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.host import rare_collections
from inerd_train.serving.serve_settings import TOKEN_VARIABLE, ServeSettings

if TYPE_CHECKING:
    import uvicorn

    from inerd_train.serving.shared_decoder import SharedDecoder


def run_server(settings: ServeSettings) -> None:
    libraries.require(libraries.SERVING, "Serving")
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InerdError(f"{TOKEN_VARIABLE} goes into an HTTP header, so it must be ASCII without spaces.")
    with listen(settings, token) as listener:
        source = fetch_trained_model(settings.model, settings.base_model, settings.trust_remote_code)
        tagger = Tagger.from_source(source, settings.precision)
        from inerd_train.serving.shared_decoder import SharedDecoder

        with SharedDecoder(tagger.decoder) as decoder, rare_collections():
            server = http_server(tagger, decoder, f"inerd-{source.fingerprint()}", settings, token)
            host, port = listener.getsockname()[:2]
            print(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}", file=sys.stderr, flush=True)
            server.run([listener])


def listen(settings: ServeSettings, token: str) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        if not token and not ip_address(address[0]).is_loopback:
            raise InerdError(
                f"other machines could reach {settings.host}, so it needs a token. "
                f"Set one, as in: export {TOKEN_VARIABLE}=$(openssl rand -hex 24)"
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InerdError(
            f"cannot listen on {settings.host}, port {settings.port}: {error}. Choose another --host or --port."
        ) from None
    # asyncio sets this only on sockets of its own making. Without it, each answer may wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def http_server(
    tagger: Tagger, decoder: "SharedDecoder", model_version: str, settings: ServeSettings, token: str
) -> "uvicorn.Server":
    import uvicorn

    from inerd_train.serving.admission import Admission
    from inerd_train.serving.routes import make_api

    api = make_api(tagger, decoder, model_version)
    api.add_middleware(Admission, settings, token)
    # An access log would show any text or token that a client puts in an address.
    return uvicorn.Server(uvicorn.Config(api, lifespan="off", ws="none", access_log=False, log_level="warning"))
