"""The session's web server. It listens on loopback, and every request needs the token."""

import asyncio
import json
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from importlib.resources import files
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from bcibroad.utils.errors import InputError
from bcibroad.utils.extras import import_extra

if TYPE_CHECKING:
    from aiohttp import web
else:
    web = import_extra("aiohttp.web", "session")

type Message = dict[str, Any]

#: A client that falls this many messages behind is disconnected, so that memory stays bounded.
MAX_QUEUED_MESSAGES = 5000
MAX_MESSAGE_BYTES = 4096
#: The WebSocket close code which tells a page that a newer one has replaced it.
REPLACED_CLOSE_CODE = 4000
_STATIC_FILES = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src data:; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class SessionServer:
    """Serves the page, its WebSocket ``/page``, and the WebSocket ``/decisions`` for games.

    The server runs in a thread of its own. Only the newest page is connected.

    Parameters
    ----------
    on_message : callable
        Called in the server's thread with each message of the page, and with the types
        ``connected`` and ``disconnected``.
    port : int, default=0
        0 selects an unused port.
    allow_origin : sequence of str
        Web origins, besides the page's own, that may read ``/decisions``.
    """

    def __init__(
        self, on_message: Callable[[Message], None], port: int = 0, allow_origin: Sequence[str] = ()
    ) -> None:
        self._on_message, self._token = on_message, secrets.token_urlsafe(24)
        self._game_origins = set(map(_normalize_origin, allow_origin))
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            raise InputError(f"Cannot listen on `port={port}`: {error}.") from None
        port = listener.getsockname()[1]
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}
        self.url = f"http://127.0.0.1:{port}/?token={self._token}"
        self.decisions_url = f"ws://127.0.0.1:{port}/decisions?token={self._token}"
        #: For each route, its clients' queues of text messages. An integer is a close code.
        self._queues: dict[str, set[asyncio.Queue[str | int]]] = {
            "/page": set(),
            "/decisions": set(),
        }

        application = web.Application(middlewares=[self._authorize_request])
        application.add_routes(web.get(path, self._serve_file) for path in _STATIC_FILES)
        application.add_routes(web.get(path, self._serve_socket) for path in self._queues)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run_coroutine(self._start_site(listener))

    def send_message(self, route: str, message: Message) -> None:
        """Send a message to the clients of ``/page`` or ``/decisions``, from any thread."""
        self._loop.call_soon_threadsafe(self._enqueue, route, json.dumps(message))

    def close(self) -> None:
        for route in self._queues:
            self._loop.call_soon_threadsafe(self._enqueue, route, 1001)
        self._run_coroutine(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run_coroutine(self, coroutine: Any) -> None:
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start_site(self, listener: socket.socket) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    def _enqueue(self, route: str, item: str | int) -> None:
        for queue in list(self._queues[route]):
            queue.put_nowait(item)
            if queue.qsize() > MAX_QUEUED_MESSAGES:
                queue.put_nowait(1008)
                self._queues[route].discard(queue)

    @web.middleware
    async def _authorize_request(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if request.headers.get("Host") not in self._hosts:  # Prevents DNS rebinding.
            raise web.HTTPForbidden(text="This server answers only to 127.0.0.1 and localhost.")
        origins = {None, *(f"http://{host}" for host in self._hosts)}
        if request.path == "/decisions":
            origins |= self._game_origins
        if request.headers.get("Origin") not in origins:
            raise web.HTTPForbidden(text="Name a game's origin with --allow-origin.")
        token = request.query.get("token", "")
        if not (token.isascii() and secrets.compare_digest(token, self._token)):
            raise web.HTTPForbidden(text="Open the whole address that bcibroad session printed.")
        return await handler(request)

    async def _serve_file(self, request: web.Request) -> web.Response:
        name, content_type = _STATIC_FILES[request.path]
        text = files("bcibroad.session").joinpath("static", name).read_text("utf-8")
        text = text.replace("{{token}}", self._token)
        return web.Response(text=text, content_type=content_type, headers=_HEADERS)

    async def _serve_socket(self, request: web.Request) -> web.WebSocketResponse:
        connection = web.WebSocketResponse(max_msg_size=MAX_MESSAGE_BYTES, compress=False)
        await connection.prepare(request)
        is_page, queues = request.path == "/page", self._queues[request.path]
        queue: asyncio.Queue[str | int] = asyncio.Queue()
        if is_page:
            self._enqueue("/page", REPLACED_CLOSE_CODE)
            queues.clear()
            self._on_message({"type": "connected"})
        queues.add(queue)
        sender = asyncio.create_task(_send_queued_messages(connection, queue))
        try:
            async for frame in connection:
                if is_page and queue in queues:
                    with suppress(ValueError, TypeError, RecursionError):
                        self._on_message(dict(frame.json()))
        finally:
            if is_page and queue in queues:
                self._on_message({"type": "disconnected"})
            queues.discard(queue)
            queue.put_nowait(1000)
            await sender
        return connection


async def _send_queued_messages(
    connection: web.WebSocketResponse, queue: asyncio.Queue[str | int]
) -> None:
    with suppress(ConnectionError):
        while isinstance(item := await queue.get(), str):
            await connection.send_str(item)
        await connection.close(code=item)


def _normalize_origin(origin: str) -> str:
    """Return the origin as a browser sends it: lower case, without a path or a default port."""
    parts = urlsplit(origin.lower())
    if not (parts.scheme and parts.netloc) or "*" in origin:
        raise InputError(
            f"`allow_origin` takes origins such as http://localhost:3000, got {origin!r}."
        )
    default_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}"
