"""Fitting an organ's motion model to slices and signals."""
