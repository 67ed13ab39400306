"""What every job shares: the input error, results, safe writes, threads and compiled loops."""
