"""The names of the signals that move a heart. Slicer's own process imports them too."""

SIGNALS = ("lv_ml", "rv_ml", "phase")
