"""A world model with an explicit state, fitted to pixels and actions alone.

It assumes two single-coloured objects on a still background, rows that may hide them, and a ball
that flies straight between mirrors. Every colour, shape, speed and position is learned.
"""
