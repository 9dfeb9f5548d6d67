"""Moving a heart with slices and signals."""
