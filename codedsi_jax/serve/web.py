"""The routes: the search page, and JSON."""

import asyncio
import dataclasses
import json
import logging
import re
import socket
from typing import Any

import fastapi
import uvicorn
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from starlette.middleware.trustedhost import TrustedHostMiddleware

from codedsi_jax.errors import InputError
from codedsi_jax.search.index import filters_of
from codedsi_jax.serve.page import Form, Page, resource
from codedsi_jax.serve.searcher import MAX_K, Searcher

log = logging.getLogger(__name__)

EDITOR = "vscode://file{path}:{line}"

_HEADERS = {  # The page may load its own script, and nothing else.
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve_web(
    searcher: Searcher, listener: socket.socket, host: str, other_names: list[str], editor: str
) -> None:
    name = f"[{host}]" if ":" in host else host
    app = make_app(searcher, [name, *other_names], editor)
    log.info("serving on http://%s:%d", name, listener.getsockname()[1])
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def make_app(searcher: Searcher, names: list[str], editor: str = EDITOR) -> fastapi.FastAPI:
    app = fastapi.FastAPI(openapi_url=None)
    # A foreign page can point its own name at this address. Its requests then carry that name.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", "127.0.0.1", *names])
    page = Page(editor)

    @app.get("/api/search")
    async def search(q: str, k: int = 10, path: str = "", language: str = "") -> Response:
        answer = await asyncio.wrap_future(searcher.submit(q, k, path, language))
        return _json(answer.hits)

    @app.get("/")
    async def show(q: str = "", k: str | int = 10, path: str = "", language: str = "") -> Response:
        form = Form(q, path, language.strip())
        answer = None
        error = None
        try:
            if form.language:
                form = dataclasses.replace(form, language=filters_of(searcher.index).language(form.language))
            form = dataclasses.replace(form, k=_count(str(k)))
            if q:
                answer = await asyncio.wrap_future(searcher.submit(q, form.k, path, form.language))
        except InputError as refusal:
            error = str(refusal)
        text = page.render(searcher.index, form, answer, error)
        return HTMLResponse(text.encode(errors="replace"), 400 if error else 200, _HEADERS)

    @app.get("/page.js")
    async def script() -> Response:
        return Response(resource("page.js"), 200, _HEADERS, "text/javascript")

    @app.exception_handler(InputError)
    async def refuse(_: fastapi.Request, error: InputError) -> Response:
        return _json({"error": str(error)}, 400)

    @app.exception_handler(RequestValidationError)
    async def refuse_parameters(_: fastapi.Request, error: RequestValidationError) -> Response:
        causes = [f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()]
        return _json({"error": "; ".join(causes)}, 400)

    return app


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()):
        raise InputError(f"k is {text[:20]!r}; it must be a whole number from 1 to {MAX_K}")
    return int(text)


def _json(value: Any, status: int = 200) -> Response:
    """In ASCII, which any text survives."""
    return Response(json.dumps(value), status, _HEADERS, "application/json")
