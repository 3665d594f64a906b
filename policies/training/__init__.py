"""What every training shares: the loop, the run's folder, caches and optimisers."""
