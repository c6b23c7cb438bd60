"""The routes of `inerd serve`."""

import asyncio
import json
import logging
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files
from statistics import fmean
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from inerd_train.decoding.search import Entity, Search
from inerd_train.decoding.tagger import Tagger
from inerd_train.runs.highlight import PAGE_END, Highlight, highlight, page_start
from inerd_train.runtime.errors import InerdError
from inerd_train.serving.label_config import labelled_fields
from inerd_train.serving.label_studio import prediction
from inerd_train.serving.shared_decoder import SharedDecoder

MOST_TEXTS = 10_000
PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
REFUSALS: dict[int | str, dict[str, Any]] = {
    401: {"description": "The server has a token, and the request lacks it."},
    413: {"description": "The body is over --max-body-bytes."},
    422: {"description": "The request is malformed, or the model cannot find its types. `detail` says which."},
    503: {"description": "The queue is full."},
}
# Listing every fault of a large body would hold up the other requests for a second.
_FIRST_FAULT = Field(fail_fast=True)


class TagQuestion(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    texts: list[str] = Field(max_length=MOST_TEXTS, fail_fast=True)
    types: Annotated[list[str], _FIRST_FAULT] | Annotated[dict[str, str], _FIRST_FAULT] | None = Field(
        None, description="Names, or an object of name to description. Default: the model's own."
    )
    threshold: float = Field(0.0, ge=0, le=1, description="Drop entities that score less.")

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, body: Any) -> Any:
        if isinstance(body, dict) and len(body) > len(cls.model_fields):
            raise ValueError(f"the only fields are {', '.join(cls.model_fields)}")
        return body


_ENTITY_FIELDS: dict[str, Any] = Entity.__annotations__
_EntityObject: Any = create_model("Entity", **_ENTITY_FIELDS)


class TagAnswer(BaseModel):
    entities: list[list[_EntityObject]]


class StudioSetup(BaseModel):
    label_config: str = Field(alias="schema")


class StudioTask(BaseModel):
    data: dict[str, Any]


class StudioQuestion(BaseModel):
    tasks: list[StudioTask] = Field(max_length=MOST_TEXTS, fail_fast=True)
    label_config: str


class AsciiJson(Response):
    """JSON can hold half of a surrogate pair, and UTF-8 cannot."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


def make_api(tagger: Tagger, decoder: SharedDecoder, model_version: str) -> FastAPI:
    # FastAPI's pages load scripts from a CDN, and its telemetry logs would hold the texts of bad requests.
    api = FastAPI(
        title="inerd", version=version("inerd-train"), docs_url=None, redoc_url=None, telemetry={"logs": False}
    )
    api.exception_handler(InerdError)(_refuse_question)
    api.exception_handler(RequestValidationError)(_refuse_shape)
    # Admission checks the token. This puts it in the OpenAPI document.
    guarded: dict[str, Any] = {"dependencies": [Depends(HTTPBearer(auto_error=False))], "responses": REFUSALS}
    page, script = (files(__package__).joinpath(name).read_bytes() for name in ("page.html", "page.js"))

    async def find(request: Request, texts: Sequence[str], search: Search) -> list[list[Entity]]:
        found = asyncio.wrap_future(decoder.tag(texts, search))
        hang_up: asyncio.Future[Any] = asyncio.ensure_future(request.receive())  # Nothing else follows the body.
        try:
            await asyncio.wait([found, hang_up], return_when=asyncio.FIRST_COMPLETED)
            if not found.done():
                raise HTTPException(499, "the client has hung up")
            return found.result()
        finally:
            found.cancel()
            hang_up.cancel()

    @api.post("/tag", response_model=TagAnswer, **guarded)
    async def tag(question: TagQuestion, request: Request) -> Response:
        """The entities of each text. Offsets count Unicode code points, and `end` is exclusive."""
        found = await find(request, question.texts, tagger.search(question.types, question.threshold))
        return AsciiJson({"entities": [[entity._asdict() for entity in entities] for entities in found]})

    @api.post("/highlight", response_class=HTMLResponse, **guarded)
    async def highlight_texts(question: TagQuestion, request: Request) -> Response:
        """The same as a page with highlights."""
        found = await find(request, question.texts, tagger.search(question.types, question.threshold))
        paragraphs = (
            highlight(text, (Highlight(e.start, e.end, e.type, f"score {e.score:.2f}") for e in entities))
            for text, entities in zip(question.texts, found, strict=True)
        )
        return HTMLResponse((page_start("Entities") + "".join(paragraphs) + PAGE_END).encode(errors="replace"))

    @api.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "UP"}

    @api.get("/", include_in_schema=False)
    async def show_page() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": PAGE_POLICY})

    @api.get("/page.js", include_in_schema=False)
    async def show_script() -> Response:
        return Response(script, media_type="text/javascript")

    @api.post("/setup", tags=["Label Studio"], **guarded)
    async def setup(project: StudioSetup) -> dict[str, str]:
        """Check a project's labelling config."""
        try:
            labelled_fields(project.label_config, tagger)
        except InerdError:  # Label Studio shows only the status, and sends its user to this log.
            logging.getLogger(__name__).warning(
                "A Label Studio project was refused. It needs a Labels tag for a Text tag, with labels such as %s.",
                ", ".join(tagger.types),
            )
            raise
        return {"model_version": model_version}

    @api.post("/predict", tags=["Label Studio"], **guarded)
    async def predict(question: StudioQuestion, request: Request) -> Response:
        """A prediction for each task."""
        by_field = []
        for field in labelled_fields(question.label_config, tagger):
            texts = [field.text(task.data) for task in question.tasks]
            found = await find(request, texts, field.search)
            labelled = ([e._replace(type=field.labels[e.type]) for e in entities] for entities in found)
            by_field.append(
                [prediction(*pair, field.from_name, field.to_name) for pair in zip(texts, labelled, strict=True)]
            )
        results = [
            {
                "result": [region for part in parts for region in part["result"]],
                "score": fmean([part["score"] for part in parts if part["result"]] or [0.0]),
                "model_version": model_version,
            }
            for parts in zip(*by_field, strict=True)
        ]
        return AsciiJson({"results": results})

    @api.post("/webhook", tags=["Label Studio"])
    async def webhook() -> dict[str, str]:
        """Label Studio reports a project's events to each of its models. This one learns nothing from them."""
        return {"status": "ignored"}

    return api


async def _refuse_question(_: Request, error: InerdError) -> Response:
    return AsciiJson({"detail": str(error)}, 422)


async def _refuse_shape(_: Request, error: RequestValidationError) -> Response:
    """FastAPI's own answer would repeat the whole body."""
    faults = (f"{'.'.join(map(str, fault['loc'])):.100}: {fault['msg']}" for fault in error.errors()[:3])
    return AsciiJson({"detail": "; ".join(faults)}, 422)
