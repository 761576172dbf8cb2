"""Generate the pipeline for a CI server, or check that the generated files are up to date."""

from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from lanes.errors import LanesError, UsageError
from lanes.text import list_briefly

EXAMPLE = "lanes ci github"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "vendor", choices=("github", "teamcity"), help="write .github/workflows/lanes.yml or .teamcity/"
    )
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is out of date")
    parser.add_argument(
        "--digest", metavar="HEX", help="with --check, also fail unless TeamCity's running settings are this checkout's"
    )


def execute(args: Namespace) -> int:
    """Write each pipeline file that is out of date. With `--check`, fail instead if there is one."""
    from lanes.ci import generated_files
    from lanes.ci.describe_layout import jobs_without_pytest, summarize_layout
    from lanes.ci.step_scripts import SOURCE_VARIABLE
    from lanes.config.load import load
    from lanes.pipeline.layout import lay_out
    from lanes.pipeline.path_filters import check_patterns

    if args.digest and not (args.check and args.vendor == "teamcity"):
        raise UsageError("--digest goes only with `lanes ci teamcity --check`.")
    project = load(Path.cwd())
    layout = lay_out(project)
    check_patterns(project, layout)
    checkout = generated_files.checkout_of(project.root)
    folder = project.root.relative_to(checkout).as_posix()
    notice = generated_files.notice(folder, args.vendor)
    generator = import_module("lanes.ci.github.workflow" if args.vendor == "github" else "lanes.ci.teamcity.settings")
    generated = generator.generate(project, layout, folder, notice)
    outdated = generated_files.outdated(checkout, generated, notice)
    if args.check and outdated:
        command = generated_files.generate_command(folder, args.vendor)
        raise LanesError(f"Out of date: {', '.join(outdated)}.\nRun `{command}`, and commit what it writes.")
    if args.digest and args.digest != generator.digest(project, layout, folder):
        raise LanesError(
            "TeamCity ran this build with other settings than those in the checkout, so it may have left work out.\n"
            "It builds a branch with the default branch's settings, unless the project's versioned settings say "
            "'use settings from VCS' and 'Apply changes in snapshot dependencies and version control settings'."
        )
    for name, text in generated.items():
        if name in outdated:
            generated_files.write(checkout / name, text)
            print(f"wrote: {checkout / name}")
        else:
            print(f"up to date: {checkout / name}")
    if args.check:
        return 0
    print("\n".join(summarize_layout(layout)))
    if unprepared := jobs_without_pytest(project, layout, args.vendor):
        print(
            f"note: A new machine lacks pytest for {list_briefly(unprepared)}. Install it in 'ci.{args.vendor}.setup'."
        )
    if project.settings.ci.install is None:
        print(
            "The pipeline must be told where to install Lanes from, as a path or a git URL.\n"
            "Add 'ci: {install: ...}' to lanes.yaml and run this again, "
            f"or set the variable {SOURCE_VARIABLE} on the server. On GitHub, pull requests from forks lack it."
        )
    return 0
