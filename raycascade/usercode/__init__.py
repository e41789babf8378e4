"""Users' models, simulators and functions: naming, finding, shipping and blaming them."""
