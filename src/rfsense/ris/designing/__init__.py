"""Choosing a setting: from channels, recordings, power readings or a codebook."""
