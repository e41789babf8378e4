"""One folder for each kind of study."""
