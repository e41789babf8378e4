"""Hand-written physics, whose 13 numbers are fitted to pixels and actions.

It assumes two single-coloured objects on a still background, rows that may hide them, and a ball
that flies straight between mirrors. For that flight it calls the simulator's own functions.
"""
