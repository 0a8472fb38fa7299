"""Kernels built from objects, for assemblers that never had text."""
