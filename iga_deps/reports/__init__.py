"""Timing, explanations and register usage."""
