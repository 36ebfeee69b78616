"""The `cuda-sim` target: the kernels that a GPU would run, compiled for the host and checked as they run."""
