"""Any number of changes."""
