"""Stage names in order, each with the property that makes it. Light enough for --help."""

DEVELOPMENT_STAGES = {
    "banks": "banks",
    "pca": "pca",
    "predictors": "predictors",
    "calibrators": "calibrators",
    "routers": "routers",
    "latency": "latency",
    "thresholds": "thresholds",
    "seal": "seals",
}
AUDIT_STAGES = {
    "audit-banks": "banks",
    "scores": "scores",
    "ledger": "ledger",
    "bootstrap": "result",
    "served": "served",
}
SEALED_STAGES = ("seal", *AUDIT_STAGES)
