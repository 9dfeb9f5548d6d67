"""A heart's wall as the input of a simulation."""
