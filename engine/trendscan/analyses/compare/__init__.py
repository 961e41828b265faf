"""The comparison of trend models."""
