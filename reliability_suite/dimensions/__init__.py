"""The dimensions, one folder each."""
