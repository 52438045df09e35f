"""The game of the Play step, and the direction that each class stands for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

STEPS = {"left": (-1, 0), "right": (1, 0), "down": (0, 1), "up": (0, -1)}
_KEYWORDS = {"left": "left", "right": "right", "feet": "down", "foot": "down", "tongue": "up"}
COLUMN_COUNT, ROW_COUNT = 9, 5


def assign_directions(classes: Sequence[str]) -> dict[str, str]:
    """Return a different key of `STEPS` for each of up to four classes, by name if possible."""
    directions: dict[str, str] = {}
    for keyword, direction in _KEYWORDS.items():
        names = [name for name in classes if keyword in name.casefold() and name not in directions]
        if names and direction not in directions.values():
            directions[names[0]] = direction
    unused = (direction for direction in STEPS if direction not in directions.values())
    return {name: directions.get(name) or next(unused) for name in classes}


class StarGame:
    """Each command moves the player by one cell, and reaching the star scores a point.

    The grid wraps around, so the star stays reachable with any set of directions.
    """

    def __init__(self, directions: dict[str, str], rng: np.random.Generator) -> None:
        self._steps = {name: np.array(STEPS[direction]) for name, direction in directions.items()}
        self._rng = rng
        is_used = np.any(list(self._steps.values()), axis=0)
        self._shape = np.where(is_used, (COLUMN_COUNT, ROW_COUNT), 1)
        self._player = self._shape // 2
        self.score = self.move_count = 0
        self._place_star()

    def apply_command(self, command: str) -> None:
        self._player = (self._player + self._steps[command]) % self._shape
        self.move_count += 1
        if np.array_equal(self._player, self._star):
            self.score += 1
            self._place_star()

    def to_dict(self) -> dict[str, Any]:
        return {
            "shape": self._shape.tolist(),
            "player": self._player.tolist(),
            "star": self._star.tolist(),
            "score": self.score,
            "moves": self.move_count,
        }

    def _place_star(self) -> None:
        """Place the star one or two commands away, without wrapping if there is room."""
        cells = [self._player + count * step for step in self._steps.values() for count in (1, 2)]
        inside = [cell for cell in cells if np.array_equal(cell, cell % self._shape)]
        self._star = self._rng.choice(inside or cells) % self._shape
