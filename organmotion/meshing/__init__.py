"""Tetrahedral meshes of any organ, and moving them."""
