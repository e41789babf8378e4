"""The occlusion study: from random play to audited controllers."""

STAGES = (
    "data",
    "autoencoder",
    "models",
    "controllers",
    "memoryless",
    "seal",
    "episodes",
    "dreams",
    "bootstrap",
)
