"""Pages, pictures and exported files."""
