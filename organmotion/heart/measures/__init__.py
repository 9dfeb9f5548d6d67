"""Volumes, function, strain, and scores against labels."""
