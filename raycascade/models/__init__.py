"""The image encoder, the predictors and their training."""
