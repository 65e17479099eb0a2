"""Cross-validation of the variants, and the report."""
