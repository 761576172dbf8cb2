"""Jobs that leave tests and artifacts in many ways, and what must be kept of each."""

import json
import os

PASSES = '<testsuite><testcase name="passes"/></testsuite>'
FAILS = '<testsuite><testcase name="fails"><failure/></testcase></testsuite>'

# Each job runs in the folder of its name. `$END` does nothing, or kills the job's supervisor.
JOBS = {
    "folder-link": {"run": 'echo "$FAILS" > link/new.xml; echo core > link/core', "junit": "link/new.xml"}
    | {"artifacts": "link/core"},
    "file-link": {"run": 'echo "$FAILS" > real/old.xml', "junit": "latest.xml", "artifacts": "latest.xml"},
    "new-link": {"run": 'ln -s real newer; echo "$FAILS" > real/new.xml', "junit": "newer/*.xml"},
    "two-names": {"run": 'echo "$FAILS" > real/old.xml', "junit": ["real/*.xml", "latest.xml"]},
    "outside": {"run": 'echo "$FAILS" > away/new.xml', "junit": "away/*.xml", "artifacts": "*/new.xml"},
    "report-folder": {"run": 'echo "$FAILS" > real/new.xml; echo text > real/new.txt', "junit": "real"},
    "old-time": {"run": "cp -p real/old.xml copy.xml", "junit": "copy.xml", "artifacts": "copy.xml"},
    "chmod": {"run": 'chmod +x real/old.xml; echo "$FAILS" > real/new.xml', "junit": "real", "artifacts": "real"},
    "setup": {"setup": 'echo "$PASSES" > set-up.xml', "run": 'echo "$FAILS" > new.xml', "junit": "[sn]*.xml"}
    | {"artifacts": "set-up.xml"},
    "check": {"run": 'echo "$PASSES" > a.xml', "check": 'echo "$FAILS" > b.xml', "junit": "?.xml"},
    "given": {"run": 'echo "$FAILS" > "$LANES_JUNIT"; echo "$PASSES" > "$LANES_JOB_DIR/junit.xml"'},
    "retry": {
        "run": 'touch made-$LANES_ATTEMPT; [ $LANES_ATTEMPT = 2 ] || { echo "$FAILS" > 1.xml; exit; }\n'
        'echo "$FAILS" > 2.xml; echo "$PASSES" > 3.xml',
        "retries": 1,
        "junit": "?.xml",
        "artifacts": "made-*",
    },
    "keep": {"run": "touch real/new", "artifacts": "real", "unchanged": "keep"},
    "copy": {"run": "touch real/new", "artifacts": "real", "workspace": "copy"},
    "suite": {
        "run": 'echo "$FAILS" > other.xml; pytest -p no:randomly --junitxml own.xml || true',
        "suite": "pytest",
        "junit": "o*.xml",
    },
}
# The passed and the failed tests, and the artifacts.
EXPECTED = {
    "folder-link": (0, 1, ["link/core"]),
    "file-link": (0, 1, ["latest.xml"]),
    "new-link": (0, 1, []),
    "two-names": (0, 1, []),
    "outside": (0, 1, []),
    "report-folder": (0, 1, []),
    "old-time": (1, 0, ["copy.xml"]),
    "chmod": (0, 1, ["real/new.xml", "real/old.xml"]),
    "setup": (0, 1, ["set-up.xml"]),
    "check": (1, 0, []),
    "given": (1, 1, []),
    "retry": (1, 1, ["made-2"]),
    "keep": (0, 0, ["real/new", "real/old.xml"]),
    "copy": (0, 0, ["real/new"]),
    "suite": (1, 1, []),
}


def make_project(project, names, **defaults):
    jobs = {}
    for name in names:
        os.utime(project.write(f"{name}/real/old.xml", PASSES), (1000, 1000))
        (project / f"../away-{name}").mkdir()
        for link, target in {"link": "real", "latest.xml": "real/old.xml", "away": f"../../away-{name}"}.items():
            (project / name / link).symlink_to(target)
        job = jobs[name] = defaults | JOBS[name] | {"cwd": name}
        job["check" if "check" in job else "run"] += '\neval "$END"'
        for key in {"junit", "artifacts"} & job.keys():
            job[key] = [f"{name}/{glob}" for glob in ([job[key]] if isinstance(job[key], str) else job[key])]
        if "unchanged" in job:
            job["artifacts"] = {"paths": job["artifacts"], "unchanged": job.pop("unchanged")}
    project.write("suite/test_it.py", "def test_it(): pass")
    project.write("lanes.yaml", json.dumps({"lanes": {"main": {"jobs": jobs}}}))


def start(project, end, *arguments):
    return project.start("run", *arguments, env={"PASSES": PASSES, "FAILS": FAILS, "END": end, "HERE": project.root})


def kept(run):
    found = {}
    for job in run.result["jobs"]:
        artifacts = [artifact["path"].removeprefix(f"{job['name']}/") for artifact in job["artifacts"]]
        found[job["name"]] = (job["tests"]["passed"], job["tests"]["failed"], artifacts)
    return found
