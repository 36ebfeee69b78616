"""The pass manager, its instruments, and the passes that only check or show a module."""
