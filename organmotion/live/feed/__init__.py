"""From messages to timed slices and signals, and answers to peers."""
