"""Measuring users' models on a bank, beside baselines."""
