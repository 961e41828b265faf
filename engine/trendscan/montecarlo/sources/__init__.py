"""What series are drawn from."""
