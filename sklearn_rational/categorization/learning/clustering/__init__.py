"""What "auto" means for a model without a label: clusters with correlated columns."""
