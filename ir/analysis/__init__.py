"""Questions about programs. `relay.analysis` has the public ones."""
