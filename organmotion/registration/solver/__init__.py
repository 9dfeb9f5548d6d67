"""The optimiser: its terms, starts and schedules, fold removal and inversion."""
