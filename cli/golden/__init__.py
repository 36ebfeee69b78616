"""Golden tests: Relay files whose comments give inputs and expectations."""
