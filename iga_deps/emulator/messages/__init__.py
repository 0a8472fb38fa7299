"""The instructions that send messages, and the memory that they reach."""
