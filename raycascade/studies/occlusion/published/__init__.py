"""The published pipeline: an autoencoder (V), a dynamics model (M) and a linear controller (C)."""
