"""Measurements beside the peers. Run from the checkout's root, as in `python -m benchmarks.cpu`."""
