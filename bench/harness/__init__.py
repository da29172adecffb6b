"""What the families of benchmarks share."""
