"""Defines and checks trajectory rules, which are rules about the tool calls in a transcript."""
