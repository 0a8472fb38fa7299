"""What differs between platforms: their models, pipes, messages and limits."""
