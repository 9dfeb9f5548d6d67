"""From a scan or its labels to a heart, and its folder."""
