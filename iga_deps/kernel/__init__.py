"""A whole kernel, and the steps that describe a change to its annotations."""
