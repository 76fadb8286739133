"""What the chains add to the channels: one module for each likelihood."""
