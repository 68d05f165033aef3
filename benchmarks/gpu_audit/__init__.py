"""What each task would ask of a GPU, worked out without one: `python -m benchmarks.gpu_audit`."""
