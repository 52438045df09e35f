"""``bcibroad predict``."""

import sys
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from bcibroad.cli.live_options import LiveFlags
from bcibroad.cli.read_options import DEFAULT_READ_FLAGS, ReadFlags
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

if TYPE_CHECKING:
    import pandas as pd


def predict(
    model: Path,
    files: tuple[Path, ...],
    /,
    *,
    out: Path | None = None,
    events: tuple[str, ...] = (),
    sliding: bool = False,
    learn: bool = False,
    live_flags: LiveFlags | None = None,
    read_options: ReadFlags = DEFAULT_READ_FLAGS,
) -> None:
    """Apply a model to the trials of new files, or replay them as if they were live.

    Parameters
    ----------
    model
        A file that train has written.
    files
        Recordings or epochs that have the model's channels, in any order.
    out
        A CSV file for the predictions; an earlier table is kept as NAME.previous-N.csv. Without
        it they go to standard output.
    events
        The cues, as MARKER or MARKER=CLASS, if they are not the training markers.
    sliding
        Decode a sliding window as stream does, and report its hits, delay and false activations.
    learn
        With --sliding, learn from each trial once it is over.
    """
    from bcibroad.models.destination import write_output
    from bcibroad.models.model import load_model
    from bcibroad.models.prediction import check_table_path
    from bcibroad.utils.spreadsheet import format_csv

    live_flags = live_flags or LiveFlags()
    changed = vars(live_flags).items() - vars(LiveFlags(recentre=live_flags.recentre)).items()
    if not sliding and (learn or changed):
        names = [field.name for field in fields(LiveFlags) if field.name != "recentre"]
        options = format_list(f"`{name}`" for name in [*names, "learn"])
        raise InputError(f"{options} need --sliding.")
    reading = vars(read_options).copy()
    if reading.pop("channels"):
        raise InputError("The model sets the channels. Give `channels` to train, not to predict.")
    loaded = load_model(model)
    target = None if out is None else check_table_path(out)
    if sliding:
        from bcibroad.cli.sliding import format_replay
        from bcibroad.online.sliding import predict_sliding

        replay = predict_sliding(loaded, files, events, learn=learn, **vars(live_flags), **reading)
        table, lines = replay.decisions, format_replay(replay)
    else:
        table = loaded.predict_files(files, events, recentre=live_flags.recentre, **reading)
        lines = _format_trial_summary(table)
    if loaded.simulated:
        lines.append("The model was trained on simulated data.")
    if target is None:
        print(format_csv(table).decode(), end="")
    else:
        write_output(target, format_csv(table))
        print(f"Wrote {len(table):,} rows to {out}", file=sys.stderr)
    for line in lines:
        print(line, file=sys.stderr if target is None else sys.stdout)


def _format_trial_summary(table: pd.DataFrame) -> list[str]:
    from bcibroad.models.prediction import TRAINING_TRIAL

    statuses = table["status"].value_counts()
    lines = [f"{len(table)} trials: " + ", ".join(f"{n} {name}" for name, n in statuses.items())]
    labeled = table[table["status"] != TRAINING_TRIAL].dropna(subset=["label", "predicted"])
    if not len(labeled):
        return [*lines, "No score: no new trial has both a label and a prediction."]
    accuracy = (labeled["predicted"] == labeled["label"]).mean()
    chance = labeled["label"].value_counts(normalize=True).max()
    score = f"Accuracy: {accuracy:.1%} of {len(labeled)} labeled trials (chance {chance:.1%})"
    return [*lines, score]
