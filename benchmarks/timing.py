"""Clocks and tables that the benchmarks share."""

import subprocess
import sys
import time
from typing import NamedTuple

from threadpoolctl import threadpool_limits


def measure_cpu_seconds(work, repeats=3):
    """The least CPU time of ``work()`` on one core, which other programs disturb little."""
    times = []
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.process_time()
            work()
            times.append(time.process_time() - start)
    return min(times)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float


# A child starts with its parent's peak memory, so a small process in between does the measuring.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def measure_process_cost(*arguments):
    """Time and peak memory of a whole Python process with these arguments."""
    command = [sys.executable, "-c", _METER, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Cost(*map(float, done.stdout.split()))


def format_markdown_table(header, rows):
    """A table, as the docs show it."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
