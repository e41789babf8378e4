"""Users' models: what they are asked, how they are hosted and checked, and adapters."""
