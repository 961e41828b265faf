"""Closed-form evidence for regression models in AR(1) noise, and the classical tests."""
