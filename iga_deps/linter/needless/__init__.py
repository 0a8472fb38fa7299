"""Finds out what each wait is for, and which are for nothing."""
