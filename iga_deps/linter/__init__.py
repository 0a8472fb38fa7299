"""Checks the annotations of a kernel as they are written.

`analysis.py` runs the checks, and is the place to start reading. The linter shares no scoreboard
logic with the assigner, so that each can catch the mistakes of the other.
"""
