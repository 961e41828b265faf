"""Results as words, terminal tables, figures and HTML pages."""
