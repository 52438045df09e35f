"""``python -m bcibroad.evaluate``, which is ``bcibroad evaluate``."""

from bcibroad.cli import run_process

if __name__ == "__main__":
    run_process("evaluate")
