"""The verdict: whether a heart, its motion and its observations can be trusted."""
