"""Energies on a rows x columns array of neurons, in which a row takes a column.

`energy` has a neuron for every pair, `candidates` for only a few, and `compatibility` is the published network.
"""
