"""The cued activities: calibration, and practice with feedback."""

import time
from concurrent.futures import Future

import numpy as np

from bcibroad.online.sources import Chunk
from bcibroad.online.streaming import SourceDecoder
from bcibroad.session.activities import Activity
from bcibroad.session.context import SessionContext
from bcibroad.session.cues import IMAGERY_SECONDS, CuedRun
from bcibroad.session.directory import CUE_MARKER_TYPE
from bcibroad.session.results import describe_running_score
from bcibroad.session.server import Message

#: A page that has not shown a cue after this many seconds is hidden or frozen.
CUE_TIMEOUT_SECONDS = 5.0
#: Earlier feedback mostly reflects the rest before the cue, so it is not scored.
SCORING_DELAY_SECONDS = 2.0


class CuedActivity(Activity):
    """Presents a `CuedRun`, and marks each cue at the time when the page showed it."""

    is_uncued = False

    def __init__(self, context: SessionContext, trials_per_class: int) -> None:
        super().__init__(context)
        self.run = CuedRun(
            context.classes, trials_per_class, context.source.get_time(), context.rng
        )
        self.score_text = ""
        self._cue_id, self._cue_deadline = "", 0.0

    def process_chunk(self, chunk: Chunk) -> None:
        context, run = self.context, self.run
        phase, label, onset = run.phase, run.label, run.phase_start
        if run.advance(context.source.get_time()):
            if phase == "imagery" and label:
                context.set_imagery(None)
                self.complete_trial(label, onset)
            elif run.phase == "cue":
                self._cue_id = context.rng.bytes(8).hex()
                self._cue_deadline = time.monotonic() + CUE_TIMEOUT_SECONDS
        elif phase == "cue" and time.monotonic() > self._cue_deadline:
            self.pause()
            context.update_state(notice="The page did not show a cue in time, so the run paused.")
        self.is_finished |= run.phase == "finished"
        context.update_state(
            run={
                "phase": run.phase,
                "is_paused": run.phase == "paused",
                "label": run.label,
                "cue_id": self._cue_id,
                "progress": f"{run.completed_count} of {run.trial_count} trials",
                "score_text": self.score_text,
            }
        )

    def handle_message(self, message: Message) -> None:
        match message:
            case {"type": "confirm_cue", "cue_id": self._cue_id, "unix_time": int() | float()}:
                self._mark_cue(time.time() - message["unix_time"])
            case {"type": "resume_run"} if self.run.phase == "paused":
                self.run.resume(self.context.source.get_time())
            case {"type": "finish_run"}:
                self.is_finished = True

    def complete_trial(self, label: str, onset: float) -> None:
        """Use a trial that has run to its end."""

    def pause(self) -> bool:
        run, was_running = self.run, self.run.phase != "paused"
        if run.phase == "imagery":
            self.context.recorder.add_marker("BAD", "interrupted", run.phase_start, IMAGERY_SECONDS)
        self.context.set_imagery(None)
        run.pause(self.context.source.get_time())
        return was_running

    def close(self) -> None:
        self.pause()

    def _mark_cue(self, age: float) -> None:
        """Mark the cue that appeared ``age`` seconds ago, by the clock that the page shares."""
        context, run, now = self.context, self.run, self.context.source.get_time()
        if run.phase == "cue" and run.label:
            # Through a tunnel the clocks differ, but the cue lies between its request and now.
            onset = max(now - age, run.phase_start) if age > 0 else now
            run.confirm_cue(onset)
            context.recorder.add_marker(CUE_MARKER_TYPE, run.label, onset, IMAGERY_SECONDS)
            context.set_imagery(context.directions[run.label])


class Calibration(CuedActivity):
    """A cued run without feedback, and the cross-validated accuracy so far."""

    run_name = "calibration"
    _score: Future[str] | None = None

    def process_chunk(self, chunk: Chunk) -> None:
        # New text during a trial would draw the eyes.
        if self._score and self._score.done() and self.run.phase in ("rest", "paused"):
            self.score_text, self._score = self._score.result(), None
        super().process_chunk(chunk)

    def complete_trial(self, label: str, onset: float) -> None:
        context = self.context
        if self._score is None and self.run.completed_count % len(context.classes) == 0:
            runs = context.directory.list_cued_runs(context.classes)
            self._score = context.executor.submit(describe_running_score, runs, context.classes)


class Practice(CuedActivity):
    """A cued run with a feedback bar, from which the model learns."""

    run_name = "practice"

    def __init__(self, context: SessionContext, trials_per_class: int) -> None:
        super().__init__(context, trials_per_class)
        self.live = context.make_live_decoder(mode="continuous", learn=True)
        self._decoder = SourceDecoder(self.live, context.source)
        self._total_control = np.zeros(len(self.live.model.classes))
        self._hit_count = 0

    def process_chunk(self, chunk: Chunk) -> None:
        run, classes = self.run, self.live.model.classes
        for decision in self._decoder.decode(chunk):
            if run.phase == "imagery" and decision.control is not None:
                control = np.where(np.isin(classes, self.context.classes), decision.control, 0)
                second, first = np.sort(control)[-2:].tolist()
                label = classes[control.argmax()]
                self.context.send_to_page(
                    "feedback", label=label, level=first - second, time=decision.time
                )
                if decision.time > run.phase_start + SCORING_DELAY_SECONDS:
                    self._total_control += control
            elif run.phase != "imagery":
                self._total_control[:] = 0
        super().process_chunk(chunk)

    def complete_trial(self, label: str, onset: float) -> None:
        total = self._total_control
        self._hit_count += bool(total.any()) and self.live.model.classes[total.argmax()] == label
        self.score_text = (
            f"The model read the cued movement in {self._hit_count} of "
            f"{self.run.completed_count} trials."
        )
        self.live.mark(label, onset, IMAGERY_SECONDS)
