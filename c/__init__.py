"""C from the shared lowering: stand-alone programs for firmware, and the `native` target."""
