"""PushT, equal to gym-pusht bit for bit and pixel for pixel."""
