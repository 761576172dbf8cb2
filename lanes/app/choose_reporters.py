"""Creates a run's reporters: one for the terminal or the CI server, and those that the config or a flag adds."""

from collections.abc import Iterable, Mapping
from typing import TextIO

from lanes.app.builtin_reporters import BuiltinReporterOptions
from lanes.errors import UsageError
from lanes.events import Reporter
from lanes.plan.request import Request
from lanes.plugins import find_plugin
from lanes.report.reporter_options import ReporterOptions
from lanes.secrets.masker import Masker


def choose_reporters(
    request: Request, configured: Iterable[str], environ: Mapping[str, str], stream: TextIO, masker: Masker
) -> list[Reporter]:
    """Return the reporters in the order in which they get each event. `configured` are the config's `reporters`.

    Plugins come first, so that the built-in summary can show a plugin that fails at the last event.
    """
    options = ReporterOptions(stream=stream, environ=environ, for_merge=request.for_merge)
    builtin_options = BuiltinReporterOptions(
        stream=stream,
        environ=environ,
        for_merge=request.for_merge,
        request=request,
        secret_lines=masker.declared_lines,
    )
    plugins: list[Reporter] = []
    builtins: list[Reporter] = []
    names = [main_reporter_name(request, environ), *configured, *request.reporters]
    for name in dict.fromkeys(names):
        plugin = find_plugin("reporter", name)
        if plugin.is_builtin:
            builtins.append(plugin.create(builtin_options, methods=["handle"]))
        else:
            from lanes.app.plugin_reporter import PluginReporter

            plugins.append(PluginReporter(plugin, options, masker))
    return plugins + builtins


def main_reporter_name(request: Request, environ: Mapping[str, str]) -> str:
    """Return the name of the reporter that `--ci` asks for, or else the one that suits the environment."""
    if request.github_check or request.github_comment:
        if request.ci not in ("auto", "github"):
            flag = "--github-check" if request.github_check else "--github-comment"
            raise UsageError(
                f"{flag} is part of the GitHub report, so it cannot go with --ci {request.ci}. Remove one."
            )
        return "github"
    if request.ci == "none":
        return "terminal"
    if request.ci != "auto":
        return request.ci
    if environ.get("GITHUB_ACTIONS") == "true":
        return "github"
    if environ.get("TEAMCITY_VERSION"):
        return "teamcity"
    return "terminal"
