"""The kernel families. Each turns a group of tensors into a kernel."""
