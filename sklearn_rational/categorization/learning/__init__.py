"""What "auto" adds to the published model."""
