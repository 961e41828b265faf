"""Rules that declare a trend, one file each."""
