"""Assertions on what an agent did, and on live MCP servers."""
