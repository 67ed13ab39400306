"""The default on frames of FMCW chirps: from beat samples to a point cloud."""
