"""Compiles every Triton kernel with no GPU, and lists its registers and spills: `python -m benchmarks.gpu_audit`."""
