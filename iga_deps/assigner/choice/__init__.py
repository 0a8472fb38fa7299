"""Chooses tokens and places for waits by the timing model, among those that safety allows."""
