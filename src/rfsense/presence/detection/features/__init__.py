"""Measurements that all stages share: spectra, short-time variance, range profiles and paths in the I/Q plane."""
