"""Plays a CI server, which gives each run a new machine and carries only the cache folder between them."""

import os
import shutil
import uuid
import zipfile

from lanes.carry.state_archive import zstd


def github_variables(branch, temp):
    unique = uuid.uuid4().hex
    is_pull_request = branch != "main"
    ref = "refs/pull/7/merge" if is_pull_request else "refs/heads/main"
    names = ("GITHUB_SHA", "GITHUB_RUN_ID", "RUNNER_NAME", "RUNNER_TRACKING_ID", "INVOCATION_ID")
    return dict.fromkeys(names, unique) | {
        "CI": "true",
        "GITHUB_ACTIONS": "true",
        "GITHUB_ACTOR": "contributor" if is_pull_request else "maintainer",
        "GITHUB_EVENT_NAME": "pull_request" if is_pull_request else "push",
        "GITHUB_REF": ref,
        "GITHUB_REF_NAME": ref.split("/", 2)[2],
        "GITHUB_REF_PROTECTED": str(not is_pull_request).lower(),
        "GITHUB_BASE_REF": "main" if is_pull_request else "",
        "GITHUB_HEAD_REF": branch if is_pull_request else "",
        "GITHUB_WORKFLOW_REF": f"o/r/.github/workflows/lanes.yml@{ref}",
        "GITHUB_OUTPUT": temp / f"_runner_file_commands/set_output_{unique}",
        "ImageVersion": "1",
    }


def teamcity_variables(branch, temp):
    unique = uuid.uuid4().hex
    names = ("BUILD_NUMBER", "BUILD_VCS_NUMBER", "BUILD_VCS_NUMBER_Root", "BUILD_URL", "AGENT_NAME")
    return dict.fromkeys(names, unique) | {
        "HOSTNAME": os.uname().nodename,
        "TEAMCITY_VERSION": "2026.1",
        "TEAMCITY_BUILD_PROPERTIES_FILE": temp / f"teamcity.build{unique}.properties",
        "TEAMCITY_PROCESS_FLOW_ID": unique,
    }


class CiServer:
    """`origin` is the repository. After `build`, `checkout` and `folder` are those of the latest machine."""

    def __init__(self, new_project, folder, path):
        self.origin = new_project("origin")
        self.origin.write(".gitignore", ".lanes/\n__pycache__/\n")
        self.variables = github_variables
        self.machine = folder / "machine"
        self.folder = self.machine / "cache"
        self.env = {"PATH": path}
        self._new_project = new_project
        self._stored = folder / "stored.zip"

    def build(self, *flags, branch="main", env=None, save=(), expect=0, checkout="checkout"):
        """Commit, run the pipeline's steps on a new machine, and return the run."""
        self.new_machine(branch, env, checkout)
        self.restore()
        run = self.run(*flags, expect=expect)
        self.save(*save)
        return run

    def new_machine(self, branch="main", env=None, checkout="checkout"):
        self.origin.commit()
        shutil.rmtree(self.machine, ignore_errors=True)
        (self.machine / "home").mkdir(parents=True)
        self.origin.git("clone", "-q", ".", self.machine / checkout)
        self.checkout = self._new_project(f"machine/{checkout}")
        # The variables of whoever runs the tests may hold credentials, or name a package index.
        self._env = {name: None for name in os.environ if name not in ("LANG", "LD_LIBRARY_PATH")}
        self._env |= self.variables(branch, self.machine) | self.env | (env or {})
        self._env |= {"HOME": self.machine / "home", "PIP_CONFIG_FILE": os.devnull, "UV_PYTHON_DOWNLOADS": "never"}
        self._env |= {"PIP_CACHE_DIR": self.folder / "downloads/pip", "UV_CACHE_DIR": self.folder / "downloads/uv"}
        if self._stored.exists():
            with zipfile.ZipFile(self._stored) as archive:  # This loses modes, links and times.
                archive.extractall(self.folder)

    def lanes(self, *args, expect=0):
        return self.checkout.lanes(*args, env=self._env, expect=expect)

    def restore(self):
        self.restored = self.lanes("caches", "restore", self.folder).output

    def run(self, *flags, expect=0):
        return self.lanes("run", *flags, "--out", self.machine / "run", expect=expect)

    def save(self, *flags):
        self.saved = self.lanes("caches", "save", self.folder, "--run", self.machine / "run", *flags).output
        shutil.make_archive(self._stored.with_suffix(""), "zip", self.folder)

    def files(self):
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.rglob("*") if path.is_file())

    def content(self):
        """Return all that a reader of the cache folder sees: the names and bytes of its files, decompressed."""
        content = "\n".join(self.files()).encode()
        for name in self.files():
            data = (self.folder / name).read_bytes()
            options = {zstd.DecompressionParameter.window_log_max: 30}
            content += zstd.decompress(data, options=options) if name.endswith(".zst") else data
        return content
