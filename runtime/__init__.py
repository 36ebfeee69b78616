"""Running modules, and the files that programs and tensors are kept in."""
