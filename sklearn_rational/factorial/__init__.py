"""The infinite factorial hidden Markov model.

Inside this package time is the last axis: ``values`` is (channels, steps) and ``states`` is
(chains, steps), so that loops over time run along contiguous memory.
"""
