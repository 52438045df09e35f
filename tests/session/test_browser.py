"""The whole of ``session --demo`` in Chromium, with the keyboard alone."""

import os
import re
import signal

import mne
import pytest

from bcibroad import evaluate_decoders, load_model
from benchmarks.browser import CHROMIUM, open_browser, start_session

pytestmark = pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="needs Chromium")
CLASSES = ["<img>left", "right_hand"]


def wait_for_text(page, pattern):
    page.get_by_text(re.compile(pattern)).filter(visible=True).first.wait_for()


def press_enter_on(page, label):
    """Press Enter once the page has put the focus on the button ``label``."""
    page.locator("button:focus", has_text=re.compile(f"^{label}$")).wait_for()
    page.keyboard.press("Enter")


def get_column(page, name):
    return int(page.locator(f"#{name}").evaluate("cell => cell.style.getPropertyValue('--x')"))


def test_the_demo_runs_from_the_signal_check_to_the_game(tmp_path):
    options = ["--demo", "--speed", 25, "--trials", 10, "--classes", *CLASSES, "--out", tmp_path]
    with start_session(*options) as (process, url), open_browser() as browser:
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{32}", url)
        requests, errors = [], []
        browser.on("request", lambda request: requests.append(request.url))
        browser.on("weberror", lambda error: errors.append(error.error))
        page = browser.new_page()
        page.goto(url)
        wait_for_text(page, "17 of 17 electrodes are good")
        assert page.locator("#electrodes .good").count() == 17
        press_enter_on(page, "Continue to calibration")
        wait_for_text(page, re.escape(CLASSES[0]))
        press_enter_on(page, "Start")

        wait_for_text(page, r"^[1-9] of 20 trials")
        page.reload()
        wait_for_text(page, "reloaded.*so the run paused")
        assert page.get_by_text("Simulated EEG").is_visible()
        old_page, page = page, browser.new_page()
        page.goto(url)
        wait_for_text(old_page, "open in another tab")
        old_page.close()
        press_enter_on(page, "Continue")

        wait_for_text(page, "Measured on 20 trials")
        wait_for_text(page, r"\d+% of your attempts should give the right command")
        page.wait_for_function("() => document.querySelector('#patterns').naturalWidth > 0")
        press_enter_on(page, "Continue to practice")
        press_enter_on(page, "Start")
        page.locator("#feedback.correct").wait_for(state="attached")
        wait_for_text(page, "Measured on 30 trials")
        wait_for_text(page, r"read the cued movement in ([7-9]|10) of 10 trials")

        page.keyboard.press("5")
        page.locator("#board:focus").wait_for()
        score = page.locator("[data-text='game.score']")
        for _ in range(200):
            if int(score.inner_text()) >= 3:
                break
            is_left = get_column(page, "star") < get_column(page, "player")
            page.keyboard.press("ArrowLeft" if is_left else "ArrowRight", delay=150)
            page.wait_for_timeout(100)
        assert int(score.inner_text()) >= 3
        page.keyboard.press("Tab")
        page.keyboard.press("ArrowRight")
        wait_for_text(page, r"False activations a minute: 1\.2")

        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0
        wait_for_text(page, "The session has ended")
        assert page.locator("img").count() == 1
        assert not errors
        assert all(request.startswith((url.partition("?")[0], "data:")) for request in requests)

    models = [load_model(path) for path in sorted(tmp_path.glob("*.bci"))]
    assert [(model.simulated, model.validation["n_trials"]) for model in models] == [
        (True, 20),
        (True, 30),
    ]
    runs = sorted(tmp_path.glob("*.vhdr"))
    annotations = mne.io.read_raw(runs[1], verbose="error").annotations
    assert list(annotations.description).count("Stimulus/right_hand") == 5
    results = evaluate_decoders(train=runs, events=CLASSES, decoders=["csp+lda"], runs=1)
    assert results["accuracy"].item() > 0.7
    assert "simulated" in results["caveat"].item()
