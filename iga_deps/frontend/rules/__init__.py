"""What `emit` refuses beyond the checks that the parser makes too."""
