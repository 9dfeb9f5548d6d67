"""The training loop, and all that any model's training shares."""
