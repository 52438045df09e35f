"""Tables and figures of an evaluation, computed from its results alone."""
