"""The public calls, their options and their results."""
