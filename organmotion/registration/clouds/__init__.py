"""From scans to point clouds."""
