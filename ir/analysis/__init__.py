"""Questions about programs. `relay.analysis` has their public names."""
