"""The published model on plain arrays: cluster statistics, inference and prediction."""
