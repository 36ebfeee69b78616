"""The intermediate representation: nodes, types, operators and everything that works on them alone."""
