"""The experiments of the LP-BLS, ISR-RELM and ELRELM papers."""
