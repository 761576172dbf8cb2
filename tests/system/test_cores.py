"""The CPU quota is read from both versions of cgroups, on a host and in a container."""

import pytest

from lanes.system.cores import cpu_quota

V2 = "30 24 0:26 {root} {folder} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "39 36 0:35 {root} {folder}/set rw - cgroup cgroup rw,cpuset\n"
    "37 36 0:33 {root} {folder} rw - cgroup cgroup rw,cpu,cpuacct\n"
)
PERIOD = {"cpu.cfs_period_us": "100000\n"}

CASES = {
    "rounded up": (V2, "/", "0::/\n", {"cpu.max": "150000 100000\n"}, 2),
    "less than a core": (V2, "/", "0::/\n", {"cpu.max": "1000 100000\n"}, 1),
    "no limit": (V2, "/", "0::/a\n", {"a/cpu.max": "max 100000\n"}, None),
    "a parent's": (V2, "/", "0::/a/b\n", {"a/cpu.max": "300000 100000\n", "a/b/cpu.max": "800000 100000\n"}, 3),
    "a sibling's": (V2, "/", "0::/a\n", {"b/cpu.max": "100000 100000\n"}, None),
    "outside the mount": (V2, "/other", "0::/a\n", {"cpu.max": "100000 100000\n"}, None),
    "damaged": (V2, "/", "0::/\nnonsense\n", {"cpu.max": "100000 0\n"}, None),
    "version 1": (
        V1,
        "/docker/x",
        "3:cpuset:/\n2:cpu,cpuacct:/docker/x\n",
        PERIOD | {"cpu.cfs_quota_us": "400000\n"},
        4,
    ),
    "version 1, no limit": (V1, "/", "2:cpu,cpuacct:/\n", PERIOD | {"cpu.cfs_quota_us": "-1\n"}, None),
}


@pytest.mark.parametrize(("mounts", "root", "cgroups", "files", "expected"), CASES.values(), ids=CASES)
def test_the_lowest_quota_above_the_process_counts(project, mounts, root, cgroups, files, expected):
    project.write("process/mountinfo", mounts.format(root=root, folder=project / "mount"))
    project.write("process/cgroup", cgroups)
    for name, text in files.items():
        project.write(f"mount/{name}", text)
    assert cpu_quota(str(project / "process")) == expected


def test_a_system_without_cgroups_has_no_quota(tmp_path):
    assert cpu_quota(str(tmp_path)) is None
