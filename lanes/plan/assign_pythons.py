"""Gives each planned job its Python, from its `python` key, its Nox variant or its tox environment."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from lanes.config.load import Project
from lanes.config.model.job import Job
from lanes.config.python_version import is_path, names_a_python, parse_python
from lanes.plan.catalog import Catalog
from lanes.plan.job_python import JobPython
from lanes.plan.request import Plan, PlannedJob
from lanes.system.inherited_variables import is_inherited


def assign_pythons(project: Project, plan: Plan) -> Plan:
    """Return the plan with `python` set for each job that has one. No interpreter is looked up yet."""
    jobs = dict(plan.jobs)
    for job in plan.jobs.values():
        if python := python_of_job(project, job):
            jobs[job.id] = replace(job, python=python)
    return replace(plan, jobs=jobs)


def find_interpreters(plan: Plan, job_ids: Collection[str], environ: Mapping[str, str]) -> Plan:
    """Return the plan with the interpreters of these jobs, where this machine has them.

    A job in a container needs none, and neither does a skipped job. The exception is a job that is skipped for its
    `needs`, which `lanes merge --finish` may still run.
    """
    pythons = {}
    for job_id in job_ids:
        job = plan.jobs[job_id]
        is_skipped = job.settled is not None and not job.needs
        if job.python and not (job.python.interpreter or is_skipped or job.definition.container):
            pythons[job_id] = job.python
    if not pythons:
        return plan
    from lanes.plan.interpreters import InterpreterFinder

    env = {name: value for name, value in environ.items() if is_inherited(name) and name not in plan.secret_names}
    interpreters = InterpreterFinder(plan.root, env).find_all(python.text for python in pythons.values())
    jobs = dict(plan.jobs)
    for job_id, python in pythons.items():
        jobs[job_id] = replace(jobs[job_id], python=replace(python, interpreter=interpreters[python.text]))
    return replace(plan, jobs=jobs)


def listed_pythons(project: Project) -> list[str]:
    """Return each Python that the project's jobs are for. Those that only a matrix's command knows are left out."""
    texts = []
    for entry in Catalog(project, {}, {}).entries.values():
        own = _own_python(project, entry.definition)
        texts.append(entry.definition.python or (own.text if own else ""))
    return [text for text in dict.fromkeys(texts) if names_a_python(text)]


def python_of_job(project: Project, job: PlannedJob) -> JobPython | None:
    """Return the job's Python. Raise `ConfigError` if its key contradicts its session or tox environment."""
    definition = job.definition
    own = _own_python(project, definition)
    if definition.python is None:
        return own if own and names_a_python(own.text) else None
    if own and not _agree(own.text, definition.python):
        what = f"the session {definition.nox}" if definition.nox else f"the tox environment {definition.tox}"
        raise project.jobs[f"{job.lane}/{job.name}"].error(
            "python",
            f"'python' is {definition.python}, but {what} is defined with Python {own.text}. "
            f"Remove 'python', or name one that is for {definition.python}.",
        )
    return JobPython(definition.python, "key")


def _own_python(project: Project, definition: Job) -> JobPython | None:
    """Return the Python that the job's Nox variant or tox environment names."""
    if definition.nox and project.noxfile and (text := project.noxfile.pythons.get(definition.nox)):
        return JobPython(text, "nox")
    if definition.tox:
        from lanes.config.tox_environments import python_of

        if text := python_of(project.root / definition.cwd, definition.tox):
            return JobPython(text, "tox")
    return None


def _agree(first: str, second: str) -> bool:
    if is_path(first) or is_path(second):
        return first == second
    first_version, second_version = parse_python(first), parse_python(second)
    return bool(first_version and second_version and first_version.agrees_with(second_version))
