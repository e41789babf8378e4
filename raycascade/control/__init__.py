"""Closed-loop controllers for the paddle world: references, learned ones, and their measures."""
