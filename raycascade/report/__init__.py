"""A run's results, as JSON and as tables."""
