"""The CPU engine: Numba kernels, and the Python that drives them."""
