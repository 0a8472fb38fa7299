"""What one instruction reads, writes and waits for."""
