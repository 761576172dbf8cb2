"""List an MCP server's tools, or call one and show the structure of its reply."""

import json
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from urllib.parse import urlsplit

from lanes.errors import EXIT_FAILED, LanesError, UsageError
from lanes.secrets.masker import Masker
from lanes.trajectory.display_text import escape_controls, mask_shortened
from lanes.trajectory.json_values import Object, parse_if_json
from lanes.trajectory.live_check_spec import Server
from lanes.trajectory.live_options import LiveOptions, parse_timeout_flag

EXAMPLE = """lanes probe --server mcp-server-time --call get_current_time --args '{"timezone": "UTC"}'"""


def configure(parser: ArgumentParser) -> None:
    location = parser.add_mutually_exclusive_group(required=True)
    location.add_argument("--server", metavar="CMD", help="the command line of a stdio server")
    location.add_argument("--url", help="the address of a running server")
    parser.add_argument(
        "--transport",
        choices=("http", "sse"),
        help="the protocol for --url (default: sse if the URL ends in /sse, else http)",
    )
    parser.add_argument(
        "--header",
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="send this HTTP header; ${VARIABLE} in the value is expanded",
    )
    parser.add_argument("--call", metavar="TOOL", help="call this tool instead of listing them")
    parser.add_argument("--args", metavar="JSON", help="the call's arguments, as a JSON object")
    parser.add_argument("--timeout", metavar="T", help="the time limit (default: 30s)")
    parser.add_argument("--json", action="store_true", help="print the server's result as JSON")


def execute(args: Namespace) -> int:
    """Print the server's tools or the reply to one call. Return 1 if the tool's result is an error, otherwise 0."""
    from lanes.extras import require_extra
    from lanes.trajectory.mcp.check_environment import CheckEnvironment

    options = LiveOptions.parse(Path.cwd(), args.server, None, parse_timeout_flag(args.timeout))
    arguments = _parse_call_arguments(args)
    if args.server is None:
        server = _remote_server(args)
    elif args.header or args.transport:
        raise UsageError("--header and --transport go with --url, not with --server.")
    else:
        server = options.apply_to(Server())
    require_extra("mcp", "probe")

    environment = CheckEnvironment(server, None, options.timeout)
    masker = Masker.for_environment(os.environ, ())
    try:
        with environment:
            # The slow import of the MCP SDK comes here, so that it overlaps with the server's start.
            from lanes.trajectory.mcp import probe_server

            if args.call:
                result = probe_server.call_tool(environment, args.call, arguments)
                lines = probe_server.describe_reply(result)
            else:
                result = probe_server.list_tools(environment)
                lines = probe_server.describe_tools(result)
    except LanesError as error:
        message = f"{error}\n{environment.server_output()}".strip()
        raise LanesError(escape_controls(mask_shortened(masker, message))) from None
    if args.json:
        print(masker.mask_text(json.dumps(result, indent=2)))
    else:
        print(escape_controls(mask_shortened(masker, "\n".join(lines))))
    return EXIT_FAILED if result.get("isError") else 0


def _parse_call_arguments(args: Namespace) -> Object:
    if args.args is not None and not args.call:
        raise UsageError("--args needs --call TOOL.")
    arguments = parse_if_json(args.args or "{}")
    if not isinstance(arguments, dict):
        raise UsageError(f"""--args must be a JSON object, such as '{{"name": "value"}}', not {args.args!r}.""")
    return arguments


def _remote_server(args: Namespace) -> Server:
    """Return the server that `--url`, `--transport` and `--header` describe."""
    if not all(":" in header for header in args.header):
        raise UsageError("--header must be of the form 'NAME: VALUE'.")
    headers = dict(header.split(":", 1) for header in args.header)
    try:
        transport = args.transport
        if transport is None:
            transport = "sse" if urlsplit(args.url).path.rstrip("/").endswith("/sse") else "http"
        return Server(transport=transport, url=args.url, headers=headers)
    except ValueError:
        raise UsageError("--url must be a URL that starts with http:// or https://.") from None
