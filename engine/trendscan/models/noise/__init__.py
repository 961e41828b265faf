"""Noises."""
