"""The experiments of both papers. `python -m benchmarks.experiments` writes docs/experiments.md."""
