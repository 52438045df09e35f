"""Self-paced and cued control, left against right hand, on a later session of real EEG.

python -m benchmarks.control             each subject of 2a (T to E) and 2b (3 to 4)
python -m benchmarks.control pretrained  2a, from the first two minutes of T and no labels
"""

import logging
import sys
from dataclasses import replace
from itertools import islice

import numpy as np

from bcibroad import LiveDecoder, read_recording, train_model
from bcibroad.models.cues import find_cues, find_first_commands, find_other_tasks, find_rest
from bcibroad.online.sliding import INTER_TRIAL_SECONDS
from bcibroad.utils.transfer_rate import compute_bits_per_trial
from benchmarks.recordings import SUBJECTS_2A, SUBJECTS_2B, find_2a_files, find_2b_files
from benchmarks.timing import format_markdown_table

CLASSES = ("left_hand", "right_hand")
EVENTS = {name: name for name in CLASSES}
SELF_PACED_HEADER = ["hits", "wrong", "false a minute", "in long rest", "delay, s"]
SELF_PACED_FORMATS = ["{:.1%}", "{:.1%}", "{:.2f}", "{:.1f}", "{:.2f}"]


def iter_subjects():
    """Yield each subject's name, calibration and later session."""
    for subject in SUBJECTS_2A:
        yield f"2a {subject}", *map(read_recording, find_2a_files(subject))
    for subject in SUBJECTS_2B:
        yield f"2b {subject}", *map(read_recording, find_2b_files(subject)[2:4])


def replay_session(model, recording, **options):
    """Return each trial's first command and delay, its class, and the false rates.

    This is `predict_sliding` without the decoder's probabilities, which take most of its time.
    """
    live, cues = LiveDecoder(model, **options), find_cues(recording.markers, EVENTS, model.window)
    for cue in cues:
        live.cue(cue.onset)
    times, codes = [], []
    for start, chunk in recording.iter_chunks():
        if start in recording.discontinuities:
            live.reset()
        for decision in live.push(chunk):
            times.append(decision.time)
            codes.append(CLASSES.index(decision.event) if decision.event else -1)
    times, codes = np.array(times), np.array(codes)
    is_rest = find_rest(times, cues + find_other_tasks(recording.markers, cues, model.window))
    is_long_rest = np.zeros(len(times), bool)
    for onset, _, duration in (m[:3] for m in recording.markers if m.name == "eyes_open"):
        is_long_rest |= (times > onset) & (times < onset + duration)
    false_rates = [
        np.mean(codes[rows] >= 0) * 60 / live.step if rows.any() else np.nan
        for rows in (is_rest, is_long_rest)
    ]
    first, delays = find_first_commands(times[codes >= 0], codes[codes >= 0], cues)
    return first, delays, np.array([CLASSES.index(cue.label) for cue in cues]), false_rates


def score_self_paced(model, recording, **options):
    first, delays, labels, false_rates = replay_session(model, recording, **options)
    is_hit = first == labels
    delay = np.median(delays[is_hit]) if is_hit.any() else np.nan
    return [is_hit.mean(), np.mean(~is_hit & (first >= 0)), *false_rates, delay]


def compute_transfer_rate(accuracy, seconds):
    return compute_bits_per_trial(accuracy, 2) * 60 / (seconds + INTER_TRIAL_SECONDS)


def score_subject(calibration, later):
    model = train_model(calibration, CLASSES, runs=0)
    table = model.predict_files(later)
    accuracy = (table["predicted"] == table["label"]).mean()
    first, delays, labels, _ = replay_session(model, later, mode="cued")
    cued = np.mean(first == labels), np.nan_to_num(delays, nan=4).mean()
    return [
        *score_self_paced(model, later),
        model.detector.forecast().hit_rate,
        *(accuracy, compute_transfer_rate(accuracy, 2.5)),
        *(*cued, compute_transfer_rate(*cued)),
    ]


def score_pretrained(calibration, later):
    unlabeled = replace(calibration, n_samples=round(120 * calibration.sfreq), markers=())
    return score_self_paced(train_model(unlabeled, pretrained=True, runs=0), later)


def print_table(header, formats, rows):
    lines = [
        [name, *map(str.format, formats, values, strict=True)] for name, values in rows.items()
    ]
    print(format_markdown_table(header, lines))


if __name__ == "__main__":
    logging.getLogger("bcibroad").setLevel(logging.ERROR)
    if sys.argv[1:] == ["pretrained"]:
        subjects = islice(iter_subjects(), len(SUBJECTS_2A))
        rows = {name: score_pretrained(*sessions) for name, *sessions in subjects}
        rows["mean"] = np.nanmean(list(rows.values()), axis=0)
        print_table(["subject", *SELF_PACED_HEADER], SELF_PACED_FORMATS, rows)
    else:
        rows = {name: score_subject(*sessions) for name, *sessions in iter_subjects()}
        rows["mean"] = np.nanmean(list(rows.values()), axis=0)
        header = ["subject", *SELF_PACED_HEADER, "forecast hits", "accuracy at 2.5 s"]
        header += ["bits a minute", "cued accuracy", "time, s", "bits a minute"]
        formats = [*SELF_PACED_FORMATS, "{:.0%}", "{:.0%}", "{:.1f}", "{:.0%}", "{:.2f}", "{:.1f}"]
        print_table(header, formats, rows)
