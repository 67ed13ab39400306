"""A simulated scene for each job, run and drawn on one page."""
