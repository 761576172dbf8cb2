"""The SDK's own server on loopback, over HTTP at /mcp and SSE at /sse. It prints its port."""

import socket

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import Response

server = MCPServer("web", log_level="CRITICAL")


@server.tool()
async def add(a: int, b: int, context: Context) -> int:
    await context.report_progress(1, 1)
    return a + b


http, sse = server.streamable_http_app(), server.sse_app()


async def app(scope, receive, send):
    if scope["type"] == "http" and (b"authorization", b"Bearer let-me-in") not in scope["headers"]:
        await Response(status_code=401)(scope, receive, send)
    else:
        await (http if scope.get("path", "/mcp") == "/mcp" else sse)(scope, receive, send)


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
