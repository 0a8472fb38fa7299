"""Executes kernels on the CPU, and checks their waits on the way. Start at `machine.py`."""
