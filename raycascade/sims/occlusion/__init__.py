"""The paddle world, in which a band hides the ball."""
