"""The Python interface. The command line calls the same functions."""
