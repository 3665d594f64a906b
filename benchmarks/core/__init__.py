"""What every benchmark shares: players, controls, the journal, statistics and report sections."""
