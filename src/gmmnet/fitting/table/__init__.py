"""A table as it arrives, the one pass that surveys it, and whoever sums over its rows."""
