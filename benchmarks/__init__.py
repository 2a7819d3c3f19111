"""Speed, memory and accuracy measurements. Run all with `python -m benchmarks`."""
