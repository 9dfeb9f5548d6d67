"""The folder layouts of data sets."""
