"""The heart's frame, outlines, slices and movable mesh."""
