"""The default band and window. This module imports nothing, so that ``--help`` stays fast."""

type Span = tuple[float, float]

#: The mu and beta bands, in Hz.
DEFAULT_BAND: Span = (8.0, 30.0)
#: Seconds from the cue. The window starts after the cue's evoked response.
DEFAULT_WINDOW: Span = (0.5, 2.5)
