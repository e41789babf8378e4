"""The Model contract: what a model is asked, and how it is loaded and checked."""
