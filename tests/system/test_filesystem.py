import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from lanes.system.filesystem import atomic_write, remove_tree

# Root would pass every permission check, so the script gives that up once it has imported Lanes.
REMOVE_LOCKED_FOLDERS = """
import os, resource
from pathlib import Path
from lanes.system.filesystem import atomic_write, remove_tree

if os.getuid() == 0:
    os.chown(".", 65534, 65534)
    os.setuid(65534)
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
os.makedirs("top/read-only/closed/" + "d/" * 100)
Path("top/read-only/file").touch()
os.chmod("top/read-only/closed", 0)
os.chmod("top/read-only", 0o500)
os.chmod("top", 0o500)
remove_tree(Path("top"))
"""


def test_a_tree_deeper_than_a_path_can_be_long_is_removed_without_following_its_links(tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/file").touch()
    folder = os.open(tmp_path, os.O_RDONLY)
    for _ in range(2500):
        os.mkdir("deep", dir_fd=folder)
        parent, folder = folder, os.open("deep", os.O_RDONLY, dir_fd=folder)
        os.close(parent)
    os.symlink(tmp_path / "kept", "link", dir_fd=folder)
    os.close(folder)

    remove_tree(tmp_path / "deep")

    assert sorted(tmp_path.rglob("*")) == [tmp_path / "kept", tmp_path / "kept/file"]


def test_folders_that_their_owner_may_not_write_or_read_are_removed(tmp_path):
    subprocess.run([sys.executable, "-c", REMOVE_LOCKED_FOLDERS], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())


def test_two_threads_can_write_one_file_atomically_at_once(tmp_path):
    def write(content):
        with atomic_write(tmp_path / "file") as file:
            file.write(content)

    with atomic_write(tmp_path / "file") as file, ThreadPoolExecutor() as pool:
        file.write(b"last")
        pool.submit(write, b"first").result()
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"last")]
