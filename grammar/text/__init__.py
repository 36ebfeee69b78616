"""The grammar of Relay text, its scanner, and the rules that build nodes from it."""
