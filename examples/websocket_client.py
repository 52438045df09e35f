"""Print the commands of a running ``bcibroad session``, read from its WebSocket.

python websocket_client.py "ws://127.0.0.1:PORT/decisions?token=..."
"""

import asyncio
import sys

import aiohttp


async def read_commands(url):
    """Yield each command once, when it starts."""
    async with aiohttp.ClientSession() as client, client.ws_connect(url) as connection:
        print("Connected. Commands come during the Play step.", file=sys.stderr, flush=True)
        async for message in connection:
            if command := message.json()["event"]:
                yield command


async def print_commands(url):
    async for command in read_commands(url):
        print(command, flush=True)


if __name__ == "__main__":
    asyncio.run(print_commands(sys.argv[1]))
