"""Works out the settings of the plugin for `--changed` that come from the job and its workspace."""

import os

from msgspec.structs import replace

import lanes
from lanes.cache.environment_variables import variable_digests
from lanes.cache.image_ids import image_ids
from lanes.engine.job_context import JobContext
from lanes.engine.supervisor import Supervisor
from lanes.injected.reuse_places import JOB_FOLDER, NEEDS, REPOSITORY, SCRATCH, WORKSPACE, Places
from lanes.injected.reuse_settings import LANES_VERSION, ReuseSettings
from lanes.injected.value_digests import quick_digest
from lanes.system.inherited_variables import NEVER_IN_A_KEY
from lanes.system.working_tree import find_git_top

# These keys of a job can change what its tests see, in ways that a trace may not show.
_KEYS_IN_CONTEXT = ("run", "container", "services", "setup", "patches", "files", "workspace")
# The terminal counts only if pytest lets the tests see it, which the plugin knows. Each container has another name.
_LEFT_OUT = ("LANES_TERMINAL", "HOSTNAME")


def job_settings(ctx: JobContext, supervisor: Supervisor) -> ReuseSettings:
    """Return the settings that are the same for all workers of the job. The others are left empty."""
    job = ctx.job.definition
    masker = ctx.output.masker
    places = _places(ctx, supervisor)
    portable_text = Places(places).portable_text
    env = {name: portable_text(value) for name, value in ctx.env.items() if name not in _LEFT_OUT}
    with_all_variables = replace(ctx.job, definition=replace(job, trust_inputs=False))
    context = {LANES_VERSION: lanes.__version__, **variable_digests(with_all_variables, env, masker)}
    for key in _KEYS_IN_CONTEXT:
        context[f"the job's {key!r}"] = quick_digest(masker.clean(portable_text(repr(getattr(job, key)))))
    context |= {f"the image of the job's {role}": image for role, image in image_ids(ctx).items()}
    return ReuseSettings(
        folder="",
        places=places,
        context=context,
        job_variables={name: quick_digest(value) for name, value in ctx.env.items()},
        ignored_variables=[*NEVER_IN_A_KEY, *_LEFT_OUT, *job.ignore_env],
        secret_salt=ascii(ctx.job.id) if masker else "",
        repository="",
        unobserved_because="",
        collects_all=False,
        describes_idle_session=False,
        only_explains=ctx.run.plan.request.explain_changed,
    )


def _places(ctx: JobContext, supervisor: Supervisor) -> dict[str, list[str]]:
    """Return the folders whose paths differ between runs or checkouts, as the job sees them."""
    executor = supervisor.executor
    top = supervisor.workspace.top
    folders = {JOB_FOLDER: [ctx.paths.folder], NEEDS: [ctx.paths.needs], SCRATCH: [ctx.paths.scratch]}
    if executor.sees_host_files:
        folders[SCRATCH].append(ctx.run.spares)
        if ctx.job.definition.workspace_kind == "checkout":
            top = find_git_top(top) or top
        else:
            folders[WORKSPACE] = [next(folder for folder in (top, *top.parents) if folder.name == "work").parent]
    folders[REPOSITORY] = [top]
    return {name: [os.path.normpath(executor.path(path)) for path in paths] for name, paths in folders.items()}
