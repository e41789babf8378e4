"""The packaged models that a cascade study trains."""
