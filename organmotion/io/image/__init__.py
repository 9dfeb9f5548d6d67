"""Image files, through ITK."""
