"""NumPy kernels, a module for each family. Every module here is loaded on first use."""

from relay.interp.kernel import KERNELS

KERNELS.load_built_ins()
