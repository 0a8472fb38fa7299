"""The instruction set, as far as it is the same on every platform."""
