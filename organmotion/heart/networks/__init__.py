"""The trained networks, and their loader."""
