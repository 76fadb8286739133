"""What "auto" adds to the mixture and the imputer: a prior learned from the table itself."""
