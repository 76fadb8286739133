"""Clusters in the user's values and units: descriptions, distributions and fills."""
