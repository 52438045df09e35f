"""The latency of ``bcibroad session`` in Chromium, on a simulated stream of 64 channels at 500 Hz.

The page's own timing is not trusted: paint times come from Chromium's Element Timing API, and the
stream's last channel holds the time at which each sample was taken.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import mne
import numpy as np
import psutil
from mne_lsl import lsl

from bcibroad import simulate_recording, train_model
from benchmarks.browser import open_browser, start_session
from benchmarks.timing import format_markdown_table

SFREQ, CHANNEL_COUNT, TRIAL_COUNT, NAME = 500, 64, 10, "session-benchmark"
CHUNK_SECONDS = 0.02
# Each feedback message also paints a new text node, in the same frame as the bar.
OBSERVER = """
window.paints = [];
new PerformanceObserver((list) => {
  for (const entry of list.getEntries())
    paints.push([entry.identifier, (performance.timeOrigin + entry.renderTime) / 1000]);
}).observe({ type: "element" });
window.WebSocket = class extends WebSocket {
  constructor(url) {
    super(url);
    const probe = document.body.appendChild(document.createElement("div"));
    probe.style.cssText = "position: fixed; top: 0; z-index: 9";
    this.addEventListener("message", ({ data }) => {
      const { type, time } = JSON.parse(data);
      if (type !== "feedback") return;
      const properties = { elementTiming: time, textContent: "." };
      probe.replaceChildren(Object.assign(document.createElement("p"), properties));
    });
  }
};
"""


def push_samples(recording, start, stopped):
    info = lsl.StreamInfo(NAME, "EEG", CHANNEL_COUNT, SFREQ, "float64", NAME)
    info.set_channel_names(list(recording.ch_names))
    info.set_channel_units("microvolts")
    outlet, microvolts, count = lsl.StreamOutlet(info), 1e6 * recording.signal.T, 0
    microvolts[:, -1] = np.arange(len(microvolts)) / SFREQ
    while not stopped.wait(CHUNK_SECONDS):
        stop = int((lsl.local_clock() - start) * SFREQ)
        outlet.push_chunk(microvolts[count:stop].copy(), start + (stop - 1) / SFREQ)
        count = stop


def main():
    classes, directory = ["left", "right"], Path(tempfile.mkdtemp())
    calibration = simulate_recording(40, CHANNEL_COUNT, sfreq=SFREQ, effect=2)
    model = train_model(calibration, classes, channels=calibration.ch_names[:-1], runs=0)
    model.save(directory / "model.bci")
    recording = simulate_recording(40, CHANNEL_COUNT, sfreq=SFREQ, session=1)
    start, stopped = lsl.local_clock(), Event()
    clock_offset = time.time() - lsl.local_clock()
    ThreadPoolExecutor(1).submit(push_samples, recording, start, stopped)
    options = ["--source", NAME, "--model", directory / "model.bci", "--trials", TRIAL_COUNT]
    try:
        with start_session(*options, "--out", directory / "out") as (process, url):
            with open_browser() as browser:
                page = browser.new_page()
                page.add_init_script(OBSERVER)
                page.goto(url)
                for label in ("Continue to calibration", "Use the model", "Continue to practice"):
                    page.get_by_role("button", name=label).click()
                page.get_by_role("button", name="Start").click()
                (usage := psutil.Process(process.pid)).cpu_percent()
                page.get_by_role("heading", name="Your result").wait_for(timeout=300_000)
                paints = page.evaluate("paints")
            print(f"CPU {usage.cpu_percent():.0f}% of a core, {usage.memory_info().rss >> 20} MiB")
    finally:
        stopped.set()
    raw = mne.io.read_raw(*(directory / "out").glob("*.vhdr"), verbose="error")
    events, _ = mne.events_from_annotations(raw, regexp="Stimulus", verbose="error")
    marker_times = clock_offset + start + 1e6 * raw.get_data()[-1, events[:, 0]]
    cue_errors = np.abs(marker_times - [paint for name, paint in paints if name == "cue"])
    # A node is reported again when it is repainted, as on leaving full screen.
    first_paints = {float(name): paint for name, paint in reversed(paints) if name != "cue"}
    delays = [paint - clock_offset - stamp for stamp, paint in first_paints.items()]
    rows = [
        [name, len(values), *(f"{1000 * value:.0f}" for value in np.quantile(values, [0.5, 1]))]
        for name, values in {"cue to marker": cue_errors, "last sample to feedback": delays}.items()
    ]
    print(format_markdown_table(["interval", "count", "median, ms", "maximum, ms"], rows))


if __name__ == "__main__":
    main()
