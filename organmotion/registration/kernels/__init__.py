"""The splat and its companions, for the CPU and for CUDA."""
