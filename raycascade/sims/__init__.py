"""What all worlds share: their contracts, starts, candidates, goals and tasks."""
