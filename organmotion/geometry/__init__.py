"""Grids, images, transforms and meshes, in LPS millimetres."""
