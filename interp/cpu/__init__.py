"""The CPU target. It runs the reference kernels, but plans each straight run of operators once for each set of shapes.

a region -> slots (`planning`) -> chains of elementwise operators (`chains`) -> a `program`
"""
