"""Press an arrow key for each command of a running ``bcibroad session``, to play any game.

pip install pynput
python press_keys.py "ws://127.0.0.1:PORT/decisions?token=..."
"""

import asyncio
import sys

from pynput.keyboard import Controller, Key
from websocket_client import read_commands

KEYS = {"left_hand": Key.left, "right_hand": Key.right, "feet": Key.down, "tongue": Key.up}
HOLD_SECONDS = 0.1


async def press_keys(url):
    keyboard = Controller()
    async for command in read_commands(url):
        if command in KEYS:
            with keyboard.pressed(KEYS[command]):
                await asyncio.sleep(HOLD_SECONDS)


if __name__ == "__main__":
    asyncio.run(press_keys(sys.argv[1]))
