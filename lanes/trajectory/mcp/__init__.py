"""Runs live checks against MCP servers. Only this package imports the packages of the `mcp` extra."""
