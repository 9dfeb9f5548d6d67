"""What is particular to a heart: its segments, and its results in the scene."""
