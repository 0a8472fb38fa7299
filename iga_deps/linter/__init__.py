"""Proves the annotations as written. It shares no scoreboard logic with the assigner."""
