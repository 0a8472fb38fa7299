"""Reorders the instructions of each basic block, so that the thread stalls less."""
