"""The only package that talks to Ray."""
