"""Building blocks for kernels that solve many small problems at once, one to a vector lane.

Numba's cache does not notice changes to this package in the kernels that use it: after editing it, delete
the ``*.nbi`` files under every ``__pycache__``.
"""
