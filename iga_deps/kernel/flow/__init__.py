"""The flow graph of a kernel, and the driver of the dataflow analyses that run on it."""
