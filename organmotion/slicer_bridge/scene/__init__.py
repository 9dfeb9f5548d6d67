"""Slicer's scene: nodes, views and layouts."""
