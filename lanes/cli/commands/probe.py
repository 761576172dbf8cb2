"""Lists an MCP server's tools, or calls one and shows the shape of its reply."""

import json
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from urllib.parse import urlsplit

from lanes.errors import EXIT_FAILED, LanesError, UsageError
from lanes.secrets.masker import Masker
from lanes.trajectory.json_values import Object, harmless, masked, unpacked
from lanes.trajectory.live_options import LiveOptions, timeout_flag
from lanes.trajectory.mcp.check_spec import Server

EXAMPLE = """lanes probe --server mcp-server-time --call get_current_time --args '{"timezone": "UTC"}'"""


def configure(parser: ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--server", metavar="CMD", help="the command line of a stdio server")
    where.add_argument("--url", help="the address of a running server")
    parser.add_argument("--transport", choices=("http", "sse"), help="default: sse if the URL ends in /sse, else http")
    parser.add_argument(
        "--header", action="append", default=[], metavar="'NAME: VALUE'", help="${VARIABLE} is expanded"
    )
    parser.add_argument("--call", metavar="TOOL", help="call this tool instead of listing them")
    parser.add_argument("--args", metavar="JSON", help="the call's arguments, as a JSON object")
    parser.add_argument("--timeout", metavar="T", help="default: 30s")
    parser.add_argument("--json", action="store_true", help="print the server's result as it came")


def execute(args: Namespace) -> int:
    from lanes.trajectory.mcp.check_environment import CheckEnvironment

    options = LiveOptions.checked(Path.cwd(), args.server, None, timeout_flag(args.timeout))
    arguments = _arguments(args)
    if args.server is not None and (args.header or args.transport):
        raise UsageError("--header and --transport go with --url, not with --server.")
    stage = CheckEnvironment(
        _remote(args) if args.server is None else options.applied_to(Server()), None, options.timeout
    )
    masker = Masker.for_environment(os.environ, ())
    try:
        with stage:
            from lanes.trajectory.mcp import probe_server

            result = (
                probe_server.call_tool(stage, args.call, arguments) if args.call else probe_server.list_tools(stage)
            )
    except LanesError as error:
        raise LanesError(harmless(masked(masker, f"{error}\n{stage.server_output()}".strip()))) from None
    lines = probe_server.describe_reply(result) if args.call else probe_server.describe_tools(result)
    print(masker.mask_text(json.dumps(result, indent=2)) if args.json else harmless(masked(masker, "\n".join(lines))))
    return EXIT_FAILED if result.get("isError") else 0


def _arguments(args: Namespace) -> Object:
    if args.args is not None and not args.call:
        raise UsageError("--args needs --call TOOL.")
    arguments = unpacked(args.args or "{}")
    if not isinstance(arguments, dict):
        raise UsageError(f"""--args must be a JSON object, such as '{{"name": "value"}}', not {args.args!r}.""")
    return arguments


def _remote(args: Namespace) -> Server:
    if not all(":" in header for header in args.header):
        raise UsageError("--header must be of the form 'NAME: VALUE'.")
    headers = dict(header.split(":", 1) for header in args.header)
    try:
        sse = args.transport == "sse" if args.transport else urlsplit(args.url).path.rstrip("/").endswith("/sse")
        return Server(transport="sse" if sse else "http", url=args.url, headers=headers)
    except ValueError:
        raise UsageError("--url must be a URL that starts with http:// or https://.") from None
