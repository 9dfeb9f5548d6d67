"""The `organmotion` command. Each command imports the engine only when it runs."""
