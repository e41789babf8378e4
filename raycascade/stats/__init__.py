"""Inference on paired outcomes: arrays in, numbers out."""
