"""`organmotion evaluate`."""
