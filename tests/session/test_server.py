"""Access to the session's server, which the tests start on loopback."""

import asyncio
from contextlib import closing
from http.client import HTTPConnection
from queue import SimpleQueue
from urllib.parse import urlsplit

import aiohttp
import psutil
import pytest

from bcibroad import InputError
from bcibroad.session.server import REPLACED_CLOSE_CODE, SessionServer

GAME_ORIGIN = "http://localhost:3000"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}
ROUTES = {"/": 200, "/page.js": 200, "/page.css": 200, "/page": 101, "/decisions": 101}


@pytest.fixture
def messages():
    return SimpleQueue()


@pytest.fixture
def server(messages):
    with closing(SessionServer(messages.put, allow_origin=[f"{GAME_ORIGIN.upper()}/"])) as server:
        yield server


def get_status(server, route, query=None, **headers):
    url = urlsplit(server.url)
    with closing(HTTPConnection(url.netloc, timeout=30)) as connection:
        headers |= UPGRADE if ROUTES.get(route) == 101 else {}
        connection.request("GET", f"{route}?{query or url.query}", headers=headers)
        return connection.getresponse().status


def test_the_server_listens_on_loopback_only(server):
    port = urlsplit(server.url).port
    addresses = {
        each.laddr for each in psutil.Process().net_connections() if each.laddr.port == port
    }
    assert addresses == {("127.0.0.1", port)}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_needs_the_token_and_its_own_host_and_origin(server, route):
    own_origin = server.url.partition("/?")[0]
    assert (
        get_status(server, route) == get_status(server, route, Origin=own_origin) == ROUTES[route]
    )
    for query in ("other=1", "token=", "token=wrong", "token=%C3%A9"):
        assert get_status(server, route, query) == 403
    assert get_status(server, route, Host=f"other.test:{urlsplit(server.url).port}") == 403
    for origin in ("http://other.test", "http://localhost:3001", "null"):
        assert get_status(server, route, Origin=origin) == 403


def test_an_allowed_origin_may_read_decisions_and_nothing_else(server):
    statuses = {route: get_status(server, route, Origin=GAME_ORIGIN) for route in ROUTES}
    assert statuses == dict.fromkeys(ROUTES, 403) | {"/decisions": 101}
    assert get_status(server, "/decisions", "token=wrong", Origin=GAME_ORIGIN) == 403


@pytest.mark.parametrize("origin", ["*", "localhost:3000", "http://*.test"])
def test_an_invalid_origin_is_refused(origin):
    with pytest.raises(InputError, match="allow_origin"):
        SessionServer(print, allow_origin=[origin])


def test_a_port_in_use_is_reported(server):
    with pytest.raises(InputError, match="Cannot listen"):
        SessionServer(print, port=urlsplit(server.url).port)


def test_only_valid_messages_of_the_newest_page_reach_the_session(server, messages):
    async def exchange_messages():
        url = server.decisions_url.replace("/decisions", "/page")
        async with aiohttp.ClientSession() as client:
            old, game = await client.ws_connect(url), await client.ws_connect(server.decisions_url)
            new = await client.ws_connect(url)
            assert (await old.receive(30)).data == REPLACED_CLOSE_CODE
            await game.send_json({"type": "finish_run"})
            await game.close()
            for text in ("{", "3", "[" * 4000, '{"type": "start_run"}'):
                await new.send_str(text)
            await new.close()

    asyncio.run(exchange_messages())
    types = [messages.get(timeout=30)["type"] for _ in range(4)]
    assert types == ["connected", "connected", "start_run", "disconnected"]
