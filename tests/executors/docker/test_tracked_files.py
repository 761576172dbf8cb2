"""A retry cannot clear a failure once a job has changed tracked files in its container."""

import json

from tests.engine.test_tracked_files import FIXES_ITSELF, HARMLESS

SCRIPTS = FIXES_ITSELF | {
    "harmless": HARMLESS,
    "behind-a-link": "grep -q fixed link.py || { echo fixed > link.py; exit 1; }",
    "new-link": "grep -q edited link.py || { ln -sf dirty.py link.py; exit 1; }",
    "in-a-folder": "grep -q fixed '[id]/page.py' || { echo fixed > '[id]/page.py'; exit 1; }",
    "touched": "touch app.py link.py tool.sh; test $LANES_ATTEMPT = 2",
}


def test_only_a_change_of_a_tracked_file_stops_a_retry(project, busybox):
    for name in ("app.py", "dirty.py", "[id]/page.py"):
        project.write(name, "x=1\n")
    project.write("tool.sh", "true\n", executable=True)
    (project / "link.py").symlink_to("app.py")
    (project / "dangling").symlink_to("nowhere")
    jobs = {
        name: {"run": ["sh", "-ec", script], "retries": 1, "container": busybox} for name, script in SCRIPTS.items()
    }
    jobs["after-setup"] = jobs["harmless"] | {"setup": "echo generated > app.py; chmod +x app.py"}
    project.write("lanes.yaml", json.dumps({"lanes": {"main": {"jobs": jobs}}}))
    project.commit()
    project.write("dirty.py", "edited\n")

    run = project.run(expect=1)
    found = {job["name"]: (job["outcome"], job["reason"].partition("have changed: ")[2]) for job in run.result["jobs"]}
    assert found == {
        "rewrite": ("failed", "app.py"),
        "rewrite-a-dirty-file": ("failed", "dirty.py"),
        "remove": ("failed", "app.py"),
        "chmod": ("failed", "app.py"),
        "in-the-retry": ("failed", "app.py"),
        "behind-a-link": ("failed", "app.py"),
        "new-link": ("failed", "link.py"),
        "in-a-folder": ("failed", "[id]/page.py"),
        "harmless": ("flaky", ""),
        "after-setup": ("flaky", ""),
        "touched": ("flaky", ""),
    }, run.output
