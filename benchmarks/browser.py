"""Start ``bcibroad session`` and Chromium, for the session's benchmark and tests."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


@contextmanager
def start_session(*arguments):
    """Yield the process of ``bcibroad session`` and the address that it printed."""
    command = [sys.executable, "-m", "bcibroad", "session", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


@contextmanager
def open_browser(width=1280, height=720):
    """Yield a context of headless Chromium that resolves no host name."""
    arguments = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=arguments)
        context = browser.new_context(viewport={"width": width, "height": height})
        context.set_default_timeout(120_000)
        yield context
        browser.close()
