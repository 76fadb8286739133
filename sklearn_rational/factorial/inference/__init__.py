"""Inference given a model: exact recursions, the beam and the slice sampler."""
