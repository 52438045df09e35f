"""The pretrained prior on BCI Competition IV 2a and 2b, which it has never seen.

Trials are 8-30 Hz and 0.5-2.5 s. Without labels, a decoder is fitted on the two minutes from a
session's first cue, and scored on the later trials. With labels, it is fitted on a block of
consecutive trials and scored on the session's other trials. Nothing adapts to the test trials.
"""

from dataclasses import replace

import numpy as np

from bcibroad import load_trials, make_decoder, read_recording
from bcibroad.data.recording import Marker
from bcibroad.decoding.decoder import fit_decoders
from bcibroad.decoding.inputs import CachedTrials
from benchmarks.recordings import SUBJECTS_2A, SUBJECTS_2B, find_2a_files, find_2b_files
from benchmarks.timing import format_markdown_table

DECODER_NAME = "riemann+lpbls"
HANDS, HAND_AND_FEET = ["left_hand", "right_hand"], ["feet", "right_hand"]
UNLABELED_SECONDS, N_BLOCKS = 120, 4
EIGHT_CHANNELS = ["FC3", "FC4", "C3", "Cz", "C4", "CP3", "CP4", "Pz"]


def score_unlabeled(recording, channels=None):
    """Return the accuracy after a fit on overlapping windows that ignore the cues."""
    trials = load_trials(recording, HANDS, channels=channels)
    onsets = trials.onset[0] + np.arange(UNLABELED_SECONDS - 2)
    tiled = replace(recording, markers=tuple(Marker(onset, "window") for onset in onsets))
    windows = load_trials(tiled, ["window"], channels=channels)
    decoder = make_decoder(DECODER_NAME, pretrained=True).fit(None, X_target_unlabeled=windows)
    return decoder.score(trials[trials.onset > onsets[-1] + 2])


def score_labeled(trials, n_labels):
    """Return the mean accuracies of the prior alone, the labels alone, and both."""
    decoders = [make_decoder(DECODER_NAME, pretrained=flag) for flag in (False, True)]
    cached, scores = CachedTrials.from_trials(trials), []
    for start in np.linspace(0, len(trials) - n_labels, N_BLOCKS).astype(int):
        is_training = np.isin(np.arange(len(trials)), start + np.arange(n_labels))
        training, test = cached[is_training], cached[~is_training]
        prior = fit_decoders(
            decoders[1:], cached[:0], align_on=training, classes=np.unique(trials.y)
        )
        scores.append([fit.score(test) for fit in (*prior, *fit_decoders(decoders, training))])
    return np.mean(scores, axis=0)


def format_percent(scores):
    return f"{100 * np.mean(scores):.1f}"


def main():
    sessions = [read_recording(path) for number in SUBJECTS_2A for path in find_2a_files(number)]
    bipolar = [read_recording(find_2b_files(number)[2]) for number in SUBJECTS_2B]
    rows = [
        ("2a, 22 channels", format_percent([score_unlabeled(each) for each in sessions])),
        ("2a, 8 channels", format_percent([score_unlabeled(s, EIGHT_CHANNELS) for s in sessions])),
        ("2b, session 3, 3 channels", format_percent([score_unlabeled(each) for each in bipolar])),
    ]
    print(format_markdown_table(("no labels", "accuracy"), rows), end="\n\n", flush=True)
    rows = []
    for classes, counts in (HANDS, (10, 20, 56)), (HAND_AND_FEET, (28, 56, 84)):
        all_trials = [load_trials(recording, classes) for recording in sessions]
        for n_labels in counts:
            scores = np.transpose([score_labeled(trials, n_labels) for trials in all_trials])
            rows.append((" / ".join(classes), n_labels, *map(format_percent, scores)))
    print(format_markdown_table(("2a", "labels", "prior alone", "labels alone", "both"), rows))


if __name__ == "__main__":
    main()
