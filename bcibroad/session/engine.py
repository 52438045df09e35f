"""The session's main loop, and the transitions between its steps."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from bcibroad.models.model import Model, load_model
from bcibroad.models.training import train_model
from bcibroad.online.sources import SignalSource
from bcibroad.session.activities import Activity, Baseline, SignalCheck
from bcibroad.session.context import SessionContext
from bcibroad.session.cues import MEAN_TRIAL_SECONDS
from bcibroad.session.directory import SessionDirectory
from bcibroad.session.play import Play
from bcibroad.session.results import describe_model
from bcibroad.session.runs import Calibration, Practice
from bcibroad.session.server import Message, SessionServer
from bcibroad.session.simulation import SimulatedSource
from bcibroad.utils.errors import InputError, format_error
from bcibroad.utils.text import format_list

logger = logging.getLogger(__name__)

STEPS = ("signal", "calibrate", "result", "practice", "play")
PULL_TIMEOUT_SECONDS = 0.02
#: A source that sends nothing for this long is lost.
SIGNAL_TIMEOUT_SECONDS = 1.0
PAGE_NOTICE = "The page was reloaded, closed, hidden or opened in another tab, so the run paused."


class Session:
    """A guided session on one signal source. The parameters are the command's options.

    Call `run` and then `close`. The signal is recorded from the start of `run`.
    """

    def __init__(
        self,
        source: SignalSource,
        directory: SessionDirectory,
        *,
        classes: Sequence[str],
        trials: int,
        model: Path | None = None,
        name: str = "bcibroad",
        port: int = 0,
        allow_origin: Sequence[str] = (),
    ) -> None:
        self._messages: SimpleQueue[Message] = SimpleQueue()
        self.server = SessionServer(self._messages.put, port, allow_origin)
        self._context = context = SessionContext(source, directory, self.server, classes, name)
        self._trials_per_class, self._practice_trials_per_class = trials, max(trials // 2, 1)
        self._earlier_model_path = model
        #: Whether the model rests on trials that are not in the directory.
        self._is_model_external = self._is_pretrained = self._is_stopping = False
        self._training: Future[tuple[Model, dict[str, Any]]] | None = None
        self._activity = Activity(context)
        context.update_state(
            simulated=context.simulated,
            is_demo=isinstance(source, SimulatedSource),
            source=f"{source.name}: {len(source.ch_names)} channels at {source.sfreq:g} Hz",
            ch_names=list(source.ch_names),
            directions=context.directions,
            earlier_model=self._earlier_model_path and self._earlier_model_path.name,
            practice_summary=self._describe_run(self._practice_trials_per_class),
        )
        if count := directory.count_cues().total():
            context.update_state(notice=f"This session adds to the {count} trials recorded before.")

    def run(self) -> None:
        """Record and serve until `stop` is called or the process is interrupted."""
        context, last_sample_time = self._context, time.monotonic()
        self._open_step("signal")
        while not self._is_stopping:
            chunk = context.source.pull(PULL_TIMEOUT_SECONDS)
            if len(chunk.timestamps):
                context.recorder.append_samples(chunk.samples, chunk.timestamps)
                last_sample_time = time.monotonic()
            is_lost = time.monotonic() - last_sample_time > SIGNAL_TIMEOUT_SECONDS
            context.update_state(signal_lost=is_lost)
            if is_lost and self._activity.pause():
                context.update_state(notice="The signal was lost, so the run paused.")
            try:
                while not self._messages.empty():
                    self._handle_message(self._messages.get())
                self._activity.process_chunk(chunk)
                if self._activity.is_finished:
                    self._finish_activity()
                if self._training and self._training.done():
                    self._finish_training()
            except InputError as error:  # Such as a model that does not fit this headset.
                self._open_step("calibrate")
                context.update_state(notice=format_error(error))

    def stop(self) -> None:
        """Make `run` return. Any thread may call this."""
        self._is_stopping = True

    def close(self) -> None:
        """Close the recording, and save a model that is being trained or has learned."""
        context = self._context
        try:
            self._activity.close()
            context.stop_recording()
            if isinstance(self._activity, Practice) and self._activity.live.n_learned:
                self._save_model(self._activity.live.model)
        finally:
            self.server.close()
            context.executor.shutdown()

    def _handle_message(self, message: Message) -> None:
        context, view = self._context, self._context.state["view"]
        match message:
            case {"type": "connected" | "disconnected" | "hidden" as kind}:
                if self._activity.pause():
                    context.update_state(notice=PAGE_NOTICE)
                if kind == "connected":
                    context.send_to_page("state", **context.state)
                return
            case {"type": "pause_run"}:
                self._activity.pause()
            case {"type": "open_step", "step": step} if step in context.state["enabled_steps"]:
                self._open_step(step)
            case {"type": "start_run"} if view == "calibrate":
                self._start_activity(Calibration(context, self._trials_per_class), "run")
            case {"type": "start_run"} if view == "practice":
                self._start_activity(Practice(context, self._practice_trials_per_class), "run")
            case {"type": "start_baseline"} if view == "calibrate":
                self._start_activity(Baseline(context), "run")
            case {"type": "train_model"} if view == "calibrate":
                self._start_training(self._train_on_cued_runs)
            case {"type": "use_earlier_model"} if view == "calibrate" and self._earlier_model_path:
                self._start_training(partial(self._load_model, self._earlier_model_path))
            case {"type": str(kind)}:
                self._activity.handle_message(message)
                if kind != "resume_run":
                    return
        context.update_state(notice="")

    def _open_step(self, step: str) -> None:
        context = self._context
        activity_type = {"signal": SignalCheck, "play": Play}.get(step, Activity)
        if type(self._activity) is not activity_type or activity_type is Activity:
            self._start_activity(activity_type(context), step)
        counts = context.directory.count_cues()
        context.update_state(
            step=step,
            has_trials=all(counts[name] for name in context.classes),
            calibration_summary=self._describe_run(self._trials_per_class)
            + " You can stop sooner, once the running accuracy says that it is enough.",
        )

    def _start_activity(self, activity: Activity, view: str) -> None:
        context, previous, self._activity = self._context, self._activity, activity
        previous.close()
        context.start_recording(activity.run_name, is_uncued=activity.is_uncued)
        enabled_steps = STEPS if context.model else STEPS[:2]
        context.update_state(
            view=view, run={}, enabled_steps=() if view in ("run", "training") else enabled_steps
        )

    def _finish_activity(self) -> None:
        activity = self._activity
        if isinstance(activity, Baseline):
            self._start_training(partial(self._train_pretrained, self._context.recorder.path))
        elif isinstance(activity, Practice):
            self._start_training(partial(self._train_after_practice, activity.live.model))
            self._context.update_state(notice=activity.score_text)
        else:
            self._start_training(self._train_on_cued_runs)

    def _start_training(self, make_model: Callable[[], tuple[Model, Path]]) -> None:
        def make_result() -> tuple[Model, dict[str, Any]]:
            model, path = make_model()
            return model, describe_model(model, path)

        self._start_activity(Activity(self._context), "training")
        self._training = self._context.executor.submit(make_result)

    def _finish_training(self) -> None:
        assert self._training
        training, self._training = self._training, None
        self._context.model, result = training.result()
        self._context.update_state(result=result)
        self._open_step("result")

    def _train_on_cued_runs(self) -> tuple[Model, Path]:
        context = self._context
        if not (runs := context.directory.list_cued_runs(context.classes)):
            raise InputError("No trial was recorded, so there is nothing to train on.")
        model = train_model(runs, context.classes, pretrained=self._is_pretrained)
        self._is_model_external = False
        return self._save_model(model)

    def _train_pretrained(self, baseline_path: Path) -> tuple[Model, Path]:
        model = self._check_classes(train_model(baseline_path, pretrained=True))
        self._is_pretrained, self._is_model_external = True, False
        return self._save_model(model)

    def _train_after_practice(self, learned_model: Model) -> tuple[Model, Path]:
        """Train again on all runs, which also renews the spatial filters and the threshold."""
        if not self._is_model_external:
            try:
                return self._train_on_cued_runs()
            except InputError as error:
                logger.info("The model keeps what it learned live. %s", error)
        return self._save_model(learned_model)

    def _load_model(self, path: Path) -> tuple[Model, Path]:
        model = self._check_classes(load_model(path))
        self._is_model_external = not path.parent.samefile(self._context.directory.path)
        self._is_pretrained = bool(model.decoder.pretrained)
        return model, path

    def _check_classes(self, model: Model) -> Model:
        if not set(self._context.classes) <= set(model.classes):
            raise InputError(
                f"That model has the classes {format_list(model.classes)}, but this session has "
                f"{format_list(self._context.classes)}."
            )
        return model

    def _save_model(self, model: Model) -> tuple[Model, Path]:
        model.save(path := self._context.directory.make_path("model.bci"))
        logger.info("Wrote the model to %s", path)
        return model, path

    def _describe_run(self, trials_per_class: int) -> str:
        count = trials_per_class * len(self._context.classes)
        return f"{count} trials take about {count * MEAN_TRIAL_SECONDS / 60:.0f} minutes."
