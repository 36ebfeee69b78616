"""NumPy kernels, a module for each family. Every module here is loaded on first use."""
