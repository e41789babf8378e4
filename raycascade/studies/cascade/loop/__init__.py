"""A sealed cascade, playing episodes."""
