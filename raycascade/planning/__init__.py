"""Solvers: arrays in, arrays out, with no Ray and no world."""
