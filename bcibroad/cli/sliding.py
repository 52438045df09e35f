"""The report of ``bcibroad predict --sliding``."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bcibroad.online.sliding import Replay


def format_replay(replay: Replay) -> list[str]:
    """Summarize the accuracy, commands and faults of `replay`."""
    lines = []
    if len(replay.course):
        lines.append("Accuracy against time from the cue, at the window's end:")
        for time, accuracy, count in replay.course.itertuples(index=False):
            lines.append(f"{time:6.1f} s {accuracy:7.1%} of {count}")
    if replay.mode != "continuous":
        lines += _format_commands(replay)
    faults = replay.decisions["status"].value_counts().drop("ok", errors="ignore")
    if len(faults):
        counts = ", ".join(f"{count} {status}" for status, count in faults.items())
        lines.append(f"Windows with a fault, of {len(replay.decisions):,}: {counts}")
    return lines


def _format_commands(replay: Replay) -> list[str]:
    lines, trials, hits = [], replay.trials, replay.hits
    if len(trials):
        missed = trials["delay"].isna().sum()
        delay = f"median {hits['delay'].median():.2f} s from the cue" if len(hits) else "no hit"
        lines += [
            f"Commands in {len(trials)} trials: {len(hits)} right ({len(hits) / len(trials):.1%}), "
            f"{len(trials) - len(hits) - missed} wrong, {missed} none",
            f"Delay to a right decision: {delay}",
        ]
    else:
        lines.append("There is no trial of a command to score.")
    if replay.mode == "cued":
        rate = f"{replay.bits_per_minute:.1f} bits per minute"
        return [*lines, f"Information transfer rate: {rate}, with 2 s between trials"]
    rate = f"{replay.false_per_minute:.2f} per minute" if replay.rest_minutes else "unknown"
    counts = f"{replay.false_activations} in {replay.rest_minutes:.1f} min of rest"
    return [*lines, f"False activations: {rate} ({counts})"]
