"""Deformable registration by splatting point clouds."""
