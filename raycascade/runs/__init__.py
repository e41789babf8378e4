"""What every kind of study shares: its stages, seals, history and report."""
