"""Finds the waits that a kernel needs, chooses tokens, and places both."""
