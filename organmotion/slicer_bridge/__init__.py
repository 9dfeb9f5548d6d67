"""Between Slicer's scene and the engine, which runs in a child process."""
