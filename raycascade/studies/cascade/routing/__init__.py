"""Routers, thresholds, latency and the ledger that prices each policy."""
