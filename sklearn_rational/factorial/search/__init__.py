"""The search for the most probable model, under each likelihood."""
