"""Programs among the other lines of a compiler's log."""
