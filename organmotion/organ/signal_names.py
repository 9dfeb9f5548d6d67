"""The names of the signals that move an organ. Slicer's own process imports them too."""

SIGNALS = ("amplitude", "phase")
