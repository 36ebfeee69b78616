"""The dataflow pattern language: patterns, matching them, and rewriting or outlining what they match."""
