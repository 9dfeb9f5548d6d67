"""The registration networks."""
