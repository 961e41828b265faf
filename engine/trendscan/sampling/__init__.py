"""Synthetic series and bootstraps."""
