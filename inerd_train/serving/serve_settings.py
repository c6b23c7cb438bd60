"""The flags of `inerd serve`."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from inerd_train.runtime.settings import TaggerSettings

TOKEN_VARIABLE = "INERD_TOKEN"


@Parameter(name="*")
@dataclass(kw_only=True)
class ServeSettings(TaggerSettings):
    host: str = "127.0.0.1"
    """The address to listen on. Any but a loopback address needs a token in INERD_TOKEN."""
    port: Annotated[int, Parameter(validator=Number(gte=0, lte=65535))] = 8000
    """The port to listen on. 0 takes a free one."""
    max_body_bytes: Annotated[int, Parameter(validator=Number(gt=0))] = 2_000_000
    """A larger request gets status 413."""
    max_queue_bytes: Annotated[int, Parameter(validator=Number(gt=0))] = 32_000_000
    """While the unanswered requests add up to this, a new one gets status 503."""
