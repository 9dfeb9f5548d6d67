"""Model folders: the bundled ones, and the format that the trainer writes."""
