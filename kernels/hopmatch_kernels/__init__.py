"""The hot operations of hopmatch, one folder each.

A folder's `__init__` states the operation. `reference` implements it in torch, `cpu` in Numba and `cuda` in Triton.
Nothing here has a default or checks user input: both belong to the callers in `hopmatch`.
"""
