"""A whole kernel, its flow graph, and the edits that describe a change to it."""
