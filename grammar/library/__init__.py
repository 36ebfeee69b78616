"""The Prelude and the standard library, which are written in Relay."""
