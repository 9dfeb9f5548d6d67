"""The process that runs commands and live views for Slicer."""
