"""Any organ: a motion model from a 4D scan, fitted to live slices or a breathing signal."""
