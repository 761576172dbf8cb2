"""Generate the pipeline for a CI server, or check that the generated files are up to date."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from lanes.errors import LanesError

EXAMPLE = "lanes ci github"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "vendor", choices=("github", "teamcity"), help="write .github/workflows/lanes.yml or .teamcity/"
    )
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is out of date")


def execute(args: Namespace) -> int:
    """Write each pipeline file that is out of date. With `--check`, fail instead if there is one."""
    from lanes.ci import generated_files
    from lanes.ci.github import workflow
    from lanes.ci.step_scripts import SOURCE_VARIABLE
    from lanes.ci.teamcity import settings
    from lanes.config.load import load

    project = load(Path.cwd())
    checkout = generated_files.checkout_of(project.root)
    folder = project.root.relative_to(checkout).as_posix()
    notice = generated_files.notice(folder, args.vendor)
    generate = workflow.generate if args.vendor == "github" else settings.generate
    generated = generate(project, folder, notice)
    outdated = generated_files.outdated(checkout, generated, notice)
    if args.check and outdated:
        command = generated_files.generate_command(folder, args.vendor)
        raise LanesError(f"Out of date: {', '.join(outdated)}.\nRun `{command}`, and commit what it writes.")
    for name, text in generated.items():
        if name in outdated:
            generated_files.write(checkout / name, text)
            print(f"wrote: {checkout / name}")
        else:
            print(f"up to date: {checkout / name}")
    if project.settings.ci.install is None and not args.check:
        print(
            "The pipeline must be told where to install Lanes from, as a path or a git URL.\n"
            "Add 'ci: {install: ...}' to lanes.yaml and run this again, "
            f"or set the variable {SOURCE_VARIABLE} on the server."
        )
    return 0
