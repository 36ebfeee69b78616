"""Passes that remove what is constant, unused or computed twice."""
