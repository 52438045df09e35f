"""What a channel's name says about its role."""

import re
from functools import lru_cache

from bcibroad.data.channels import MARKERS

CLOCK = "clock"
COUNTER = "counter"
MOTION = "motion sensor"
AUXILIARY = "auxiliary"

# Searched in this order, in the name's lowercase words.
_ROLE_PATTERNS = (
    (
        CLOCK,
        r"time|^t( s)?$"
        r"|\b(clock|date|duration|ts|dt|secs?|seconds|ms|millis|milliseconds|elapsed|unix)\b",
    ),
    (COUNTER, r"(index|counter|\bidx|\bcount)\b"),
    (
        MARKERS,
        r"^(sti|stim|stimulus|trg|trig|status|mrk|mk|cue|y|code|tag|elements)( ?\d+)?$"
        r"|marker|\b(stim|stimul(us|i|ation)|trigger|event|label|class|state|direction|condition"
        r"|target|annotation|task|action|category|command|trial type)(s|es)?\d*\b",
    ),
    (
        "EOG",
        r"eog|^([lr]oc|[hv]eo[ lrud]?\d?|[hv]e[lrud]|[lis]o[12]|[lr][hv]e)$"
        r"|\b(eyes?|ocular|blink|canthus)\d*\b",
    ),
    ("ECG", r"e[ck]g|\b(heart|cardiac)\b"),
    ("EMG", r"emg|\b(muscle|chin|forearm|biceps|flexor|extensor)\d*\b"),
    (
        COUNTER,
        r"\b(samples?|packet|package|frame|row|epoch|trial|run|block"
        r"|session|subject|id|seq|sequence|unnamed)\b|^(n|no|nr|#)$",
    ),
    (
        MOTION,
        r"\b(acc|accel|acceleration|accelerometer|gyr|gyro|gyroscope|mag|magnetometer|mot|motion"
        r"|imu|quat|quaternion|roll|pitch|yaw)[xyz\d]?\b|^[ag] ?[xyz]$|^[xyz] dir$",
    ),
    ("band power", r"\b(delta|theta|alpha|beta|gamma|pow|power)\b"),
    (
        AUXILIARY,
        r"battery|rawcq|flag|highbit|quality|headband"
        r"|\b(aux|auxiliary|other|analog|digital|resp|respiration|breath|gsr|eda|ppg|temp"
        r"|temperature|spo2|sao2|pleth?|pulse|hr|misc|photo|photic|photodiode|erg|audio|mic"
        r"|force|grip|torque|pressure|dynamometer|goniometer|glove|joystick|mouse|cursor|gaze|pupil"
        r"|button|switch|response|feedback|sync|bits?|validation|cq|eq|pm|hsi"
        r"|impedance|resistance|interpolated?|head band|not used"
        r"|(sampling|sample) (rate|frequency)|sfreq|fs)\d*\b",
    ),
)
_COMPILED_PATTERNS = [(role, re.compile(pattern)) for role, pattern in _ROLE_PATTERNS]
# The 10-05 system, with its older spellings (CFC1, OPO2), anterior and posterior
# neighbors (C3a, C3p), the ears, the mastoids and the nose.
_REGIONS = "n nfp fp afp af aff faf f ffc fft fc ft fcc ftt cfc c t ccp ttp cp tp cpp tpp pcp p ppo"
_REGIONS += " po poo opo o oi i cb sp"
_ELECTRODE = re.compile(
    rf"({'|'.join(_REGIONS.split())})(z|\d|1[0-2])[hap]?|[am][12]|[lr](m|pa)|nose"
)
_HARDWARE_LINES = re.compile(r"\b(sti|stim|trg|trig|trigger|status|digital|other|button)s?\d*\b")


def _split_words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[a-z]{3})(?=[A-Z])", " ", name[:200])
    return " ".join(re.findall(r"[^\W_]+|#", spaced.casefold()))


@lru_cache(maxsize=4096)
def infer_role_from_name(name: str) -> str | None:
    """Return the role of a channel whose name says that it is not EEG."""
    words = _split_words(name)
    return next((role for role, pattern in _COMPILED_PATTERNS if pattern.search(words)), None)


@lru_cache(maxsize=4096)
def is_electrode_name(name: str) -> bool:
    """Return whether a name is a scalp position, such as ``Fc5.``, ``RAW_TP9`` or ``C3-A2``."""
    words = [word for word in re.findall(r"[^\W_]+", name.casefold()) if word not in ("eeg", "raw")]
    return bool(words and _ELECTRODE.fullmatch(words[0].removeprefix("eeg")))


def is_trigger_name(name: str) -> bool:
    """Return whether a name says that the channel holds hardware lines."""
    return bool(_HARDWARE_LINES.search(_split_words(name)))
