"""The cascade study: when is a cheap model's decision worth checking with an expensive one?"""

STAGES = (
    *("banks", "pca", "predictors", "calibrators", "routers", "latency", "thresholds", "seal"),
    *("audit-banks", "scores", "ledger", "bootstrap", "served"),
)
