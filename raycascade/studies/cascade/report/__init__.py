"""What a cascade study's report says and shows."""
