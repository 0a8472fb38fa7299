"""The graphs along which the dataflow runs."""
