"""Keeps a sandboxed agent away from the checkout, which holds the rules and the expected answers."""
