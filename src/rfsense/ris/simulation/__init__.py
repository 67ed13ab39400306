"""Simulated links, and sizing a system from many trials of them."""
