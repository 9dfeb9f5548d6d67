"""Generated scans with known truth."""
