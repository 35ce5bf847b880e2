"""Holding rows out, and the loss on them."""
