"""Checks of a running MCP server."""
