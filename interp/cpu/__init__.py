"""The CPU target. It runs the reference kernels, and plans each straight run of them once for each set of shapes."""
