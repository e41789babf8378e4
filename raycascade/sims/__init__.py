"""Worlds: their contracts, their simulators and their tasks."""
