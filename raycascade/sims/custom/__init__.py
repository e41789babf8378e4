"""Users' own simulators, which take one step of one episode at a time."""
