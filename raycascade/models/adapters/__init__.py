"""Other projects' world models, under the Model contract."""
