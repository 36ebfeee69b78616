"""Changes to expressions that passes, patterns and targets share. None needs the pass manager."""
