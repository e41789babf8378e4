"""What every report shares (tables, figures, pages), and those of evaluations and comparisons."""
