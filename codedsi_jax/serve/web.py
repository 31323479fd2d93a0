"""The routes: the search page, and JSON."""

import asyncio
import dataclasses
import ipaddress
import json
import logging
import re
import secrets
import socket
from collections.abc import Awaitable, Callable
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
    "Referrer-Policy": "no-referrer",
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
    address, port = listener.getsockname()[:2]
    app = make_app(searcher, [name, *other_names], editor)
    if ipaddress.ip_address(address).is_loopback:
        log.info("serving on http://%s:%d", name, port)
    else:
        token = secrets.token_urlsafe(32)
        require_token(app, token, cookie=f"codedsi-{port}")
        log.info("serving on http://%s:%d/?token=%s", name, port, token)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def require_token(app: fastapi.FastAPI, token: str, cookie: str) -> None:
    """In the address, as a bearer token, or in the cookie that a browser gets with its first answer."""

    @app.middleware("http")
    async def check(
        request: fastapi.Request, answer: Callable[[fastapi.Request], Awaitable[Response]]
    ) -> Response:
        offers = [
            request.query_params.get("token", ""),
            request.headers.get("authorization", "").removeprefix("Bearer "),
            request.cookies.get(cookie, ""),
        ]
        if not any(secrets.compare_digest(offer.encode(), token.encode()) for offer in offers):
            return _json({"error": "this server needs the token that it printed when it started"}, 401)
        response = await answer(request)
        response.set_cookie(cookie, token, httponly=True, samesite="strict")
        return response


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
