"""Applying, chaining and inverting transforms."""
