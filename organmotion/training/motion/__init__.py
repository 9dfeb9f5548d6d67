"""Examples and losses for the motion and live models."""
