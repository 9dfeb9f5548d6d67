"""The optimiser: its terms, starts and schedules, unfolding and inversion."""
