"""Starts the threads of a zebin as Intel's runtime would."""
