"""Closed-form evidence for any trend model in any noise, and the classical tests."""
