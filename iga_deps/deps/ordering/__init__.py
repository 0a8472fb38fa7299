"""The dependencies between instructions, and the live registers."""
