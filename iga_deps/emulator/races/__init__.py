"""Keeps each access to a register pending for as long as the annotations allow."""
