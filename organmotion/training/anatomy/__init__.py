"""True hearts, their slices and the loss, for the anatomy model."""
