"""One module per family of benchmarks; run.py finds them."""
