"""Checks assertion files, which test an agent's tool calls or the replies of a live MCP server."""
