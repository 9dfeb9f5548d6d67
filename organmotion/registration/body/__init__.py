"""The stages on images: a rigid start, and one field for the whole body."""
