"""Follows what is pending along every path, and finds the hazards."""
