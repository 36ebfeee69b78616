"""C that is compiled for a host: the `native` target, and shared libraries."""
