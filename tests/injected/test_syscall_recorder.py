import os
import platform
import py_compile
import random
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from lanes.injected.file_accesses import NESTED_LISTENER, stamp
from lanes.injected.syscall_ports import _read_table, holders_of_port
from lanes.injected.syscall_table import numbers_on
from tests.injected.observed_programs import compile_c, folder, observe, observe_python, used  # noqa: F401

# ruff: noqa: F811

only_on_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it uses the calls of x86_64")
FLAGS = ("looked", "read", "listed", "written", "executed", "appended", "overwritten_first")


def flags(access):
    return " ".join(flag for flag in FLAGS if getattr(access, flag))


@pytest.mark.parametrize(
    ("machine", "header"),
    [("x86_64", "x86_64-linux-gnu/asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")],
)
def test_the_numbers_are_those_of_the_kernels_headers(machine, header):
    path = Path("/usr/include", header)
    if not path.exists():
        pytest.skip(f"{path} is not installed")
    defined = {name: int(n) for name, n in re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)\b", path.read_text())}
    defined.setdefault("newfstatat", defined.get("fstatat"))
    newest = max(number for name, number in defined.items() if name != "syscalls")
    ours = {name: number for name, number in numbers_on(machine).items() if number <= newest}
    assert ours == {name: defined[name] for name in ours}
    left_out = numbers_on("x86_64").keys() - numbers_on(machine).keys()
    assert not left_out & defined.keys()


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("os.stat('file')", {"file": "looked"}),
        ("os.path.exists('absent')", {"absent": "looked"}),
        ("os.access('file', os.R_OK); os.statvfs('sub')", {"file": "looked", "sub": "looked"}),
        ("os.readlink('link')", {"link": "looked"}),
        ("open('link').read()", {"link": "read"}),
        ("open('./sub//inner').read()", {"sub/inner": "read"}),
        ("open('file', 'w')", {"file": "written overwritten_first"}),
        ("open('file', 'a')", {"file": "appended"}),
        ("open('file', 'r+')", {"file": "read written"}),
        ("open('new', 'x')", {"new": "looked written"}),
        ("open('file').read(); open('file', 'w')", {"file": "read written"}),
        ("os.open('sub', os.O_DIRECTORY)", {"sub": "looked"}),
        ("os.listdir('sub')", {"sub": "looked listed"}),
        ("os.chdir('sub'); open('inner')", {"sub": "looked", "sub/inner": "read"}),
        ("os.stat('inner', dir_fd=os.open('sub', os.O_PATH))", {"sub": "looked", "sub/inner": "looked"}),
        ("open('/proc/self/cwd/file')", {"file": "read"}),
        ("open('/dev/fd/%d' % os.open('file', os.O_PATH))", {"file": "looked read"}),
        ("open('/proc/../' + os.getcwd() + '/file')", {"file": "read"}),
        ("os.unlink('link')", {"link": "looked written"}),
        ("os.chmod('file', 0o600); os.utime('link')", {"file": "looked written", "link": "looked written"}),
        ("os.link('file', 'new')", {"file": "read", "new": "looked written"}),
        ("os.rename('file', 'new')", {"file": "looked read written", "new": "written overwritten_first"}),
        ("os.mkfifo('new'); os.open('new', os.O_RDWR)", {"new": "looked read written"}),
        ("os.path.exists(b'\\xff')", {"\udcff": "looked"}),
        ("os.path.exists('x/' * 300 + 'y')", {"x/" * 300 + "y": "looked"}),
    ],
)
def test_each_call_is_recorded_as_its_kind(folder, code, expected):
    (folder / "file").write_text("text")
    (folder / "link").symlink_to("file")
    (folder / "sub").mkdir()
    (folder / "sub/inner").touch()
    observation = observe_python(folder, code)
    assert {path: flags(access) for path, access in used(observation, folder).items()} == expected
    assert (observation.blind_spots, observation.interference) == ([], [])
    assert not [path for path in observation.accesses if path.startswith(("/proc/", "/dev/", "/sys/"))]


def test_the_first_state_and_listing_are_from_before_the_call(folder):
    (folder / "sub/deeper").mkdir(parents=True)
    (folder / "sub/file").write_text("old")
    before = stamp(str(folder / "sub/file"))
    accesses = used(observe(folder, "ls sub; rm sub/file; touch sub/new; ls sub"), folder)
    assert (accesses["sub/file"].first_state, accesses["sub/new"].first_state) == (before, None)
    assert accesses["sub"].first_listing == ["deeper/", "file"]


def test_a_failed_overwrite_leaves_the_file_an_input(folder):
    (folder / "file").write_text("old")
    code = """
        try:
            os.rename("absent", "file")
        except OSError:
            open("file").read()
    """
    assert not used(observe_python(folder, code), folder)["file"].overwritten_first


def test_a_read_through_a_link_or_folder_that_is_gone_names_the_real_file(folder):
    (folder / "data/deep").mkdir(parents=True)
    for name in "abc":
        (folder / "data" / name).touch()
    script = """
        mkdir tmp; ln -s ../data tmp/link; ln -s ../data/deep tmp/down; ln -s ../data/c tmp/unused
        mv tmp moved; cat moved/link/a moved/down/../b; rm moved/link moved/down moved/unused; rmdir moved
    """
    accesses = used(observe(folder, script), folder)
    assert (flags(accesses["data/a"]), flags(accesses["data/b"])) == ("read", "read")
    assert not any(access.written for path, access in accesses.items() if path.startswith("data"))


def test_moving_a_folder_reads_all_below_it(folder):
    (folder / "old/sub").mkdir(parents=True)
    (folder / "old/sub/file").touch()
    accesses = used(observe_python(folder, "os.rename('old', 'new')"), folder)
    assert accesses["old/sub/file"].read
    assert accesses["old/sub"].first_listing == ["file"]
    assert accesses["new/sub/file"].written


def test_an_exec_reads_the_interpreters_that_the_kernel_opens(folder):
    shutil.copy(shutil.which("sh"), folder / "sh")
    for name, line in [("outer", "#! ./inner -x"), ("inner", f"#!{folder}/sh")]:
        (folder / name).write_text(line + "\n")
        (folder / name).chmod(0o755)
    observation = observe(folder, ["./outer"])
    executed = [os.path.basename(path) for path, access in observation.accesses.items() if access.executed]
    assert executed[:3] == ["outer", "inner", "sh"]
    assert executed[3].startswith("ld-")


def test_a_static_program_with_raw_calls_and_threads_is_seen(folder):
    source = """
        #include <fcntl.h>
        #include <pthread.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        void *look(void *name) { char status[512]; syscall(SYS_statx, AT_FDCWD, name, AT_EMPTY_PATH, 0, status); }
        int main() {
            pthread_t thread;
            pthread_create(&thread, 0, look, "in-thread");
            pthread_join(thread, 0);
            look(0);
            long how[3] = {O_RDONLY, 0, 0}, page = getpagesize();
            syscall(437, AT_FDCWD, "by-openat2", how, sizeof how);
            char *pages = mmap(0, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            munmap(pages + page, page);
            look(strcpy(pages + page - 12, "at-page-end"));
            return 0;
        }
    """
    observation = observe(folder, [compile_c(folder, source, "-static", "-pthread")])
    assert used(observation, folder).keys() == {"program", "in-thread", "by-openat2", "at-page-end"}
    assert observation.blind_spots == []


@pytest.mark.parametrize(
    ("call", "clause"),
    [
        ("syscall(900)", "system call 900"),
        ("long options[15] = {0}; syscall(425, 8, options)", "io_uring"),
        ('chroot("absent")', "chroot"),
        ('long how[3] = {0, 0, 16}; syscall(437, -100, "/x", how, 24)', "RESOLVE_IN_ROOT"),
        ("access((char *) 8, 0)", "could not follow"),
    ],
)
def test_what_cannot_be_followed_is_a_blind_spot(folder, call, clause):
    program = compile_c(folder, f"#include <unistd.h>\nint main() {{ {call}; return 0; }}")
    (blind_spot,) = observe(folder, [program]).blind_spots
    assert clause in blind_spot


@only_on_x86_64
def test_a_32_bit_call_is_a_blind_spot(folder):
    program = compile_c(folder, 'int main() { int n = 20; asm volatile("int $0x80" : "+a"(n)); return 0; }')
    if subprocess.run([program]).returncode:
        pytest.skip("this kernel runs no 32-bit calls")
    assert observe(folder, [program]).blind_spots == ["it made system calls for another architecture"]


def test_a_second_listener_is_interference(folder):
    source = """
        #include <linux/filter.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main() {
            struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, 0x7fff0000);
            struct sock_fprog program = {1, &allow};
            return syscall(SYS_seccomp, 1, 8, &program) >= 0;
        }
    """
    assert observe(folder, [compile_c(folder, source)]).interference == [NESTED_LISTENER]


def test_an_edit_with_the_same_size_and_time_does_not_run_the_old_bytecode(folder):
    source = folder / "module.py"
    command = [sys.executable, "-E", "-S", "-c", "import module; open('value', 'w').write(module.VALUE)"]
    for value in "ab":
        source.write_text(f"VALUE = '{value}'")
        os.utime(source, (1e9, 1e9))
        observe(folder, command)
    assert (folder / "value").read_text() == "b"


def test_a_folder_with_stale_bytecode_can_still_be_copied(folder):
    (folder / "old").mkdir()
    (folder / "old/module.py").touch()
    bytecode = Path(py_compile.compile(folder / "old/module.py"))
    os.utime(bytecode, (1e9, 1e9))
    assert observe(folder, "cp -r old new").blind_spots == []
    assert (folder / "new/__pycache__" / bytecode.name).exists()


OWN_SERVERS = """
import socket
for family, kind, address in [
    (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
    (socket.AF_UNIX, socket.SOCK_STREAM, "own.sock"),
    (socket.AF_UNIX, socket.SOCK_STREAM, "\\0" + os.getcwd()),
]:
    server = socket.socket(family, kind)
    server.bind(address)
    server.listen()
    socket.socket(family, kind).connect(server.getsockname())
server, client = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 0))
client.sendto(b"ping", server.getsockname())
server.sendmsg([b"pong"], [], 0, server.recvfrom(9)[1])
socket.socket(socket.AF_UNIX).connect_ex("absent.sock")
"""


def test_the_jobs_own_servers_and_absent_sockets_are_no_blind_spots(folder):
    observation = observe_python(folder, OWN_SERVERS)
    assert observation.blind_spots == []
    assert flags(used(observation, folder)["absent.sock"]) == "looked"


@pytest.mark.parametrize(
    ("family", "kind", "call"),
    [
        (socket.AF_INET, socket.SOCK_STREAM, "connect(address)"),
        (socket.AF_INET, socket.SOCK_DGRAM, "sendto(b'x', address)"),
        (socket.AF_INET, socket.SOCK_DGRAM, "sendmsg([b'x'], [], 0, address)"),
        (socket.AF_UNIX, socket.SOCK_STREAM, "connect(address)"),
    ],
)
def test_another_server_is_a_blind_spot_even_after_an_attempt_to_bind_its_address(folder, family, kind, call):
    with socket.socket(family, kind) as server:
        server.bind(("127.0.0.1", 0) if family == socket.AF_INET else str(folder / "other.sock"))
        if kind == socket.SOCK_STREAM:
            server.listen()
        address = server.getsockname()
        code = f"""
            import contextlib, socket
            address = {address!r}
            with contextlib.suppress(OSError):
                socket.socket({family:d}, {kind:d}).bind(address)
            socket.socket({family:d}, {kind:d}).{call}
        """
        observation = observe_python(folder, code)
    (connection,) = observation.connections
    assert (connection.host, connection.port) == (address if family == socket.AF_INET else (address, 0))
    assert connection.argv[0] == sys.executable
    assert observation.blind_spots == [connection.clause]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_both_ways_to_find_the_holder_of_a_port_agree():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        port = server.getsockname()[1]
        expected = {os.readlink(f"/proc/self/fd/{server.fileno()}")}
        assert holders_of_port(os.getpid(), "tcp", port) == _read_table(os.getpid(), "tcp", port) == expected


def paths_in_strace(folder, command):
    """Return the paths below the folder that strace sees in a command's calls. The command must not change folder."""
    strace = shutil.which("strace") or pytest.skip("strace is not installed")
    log = folder / "lanes_injected/strace.log"
    subprocess.run([strace, "-f", "-y", "-o", log, "-e", "trace=%file", *command], cwd=folder, check=True)
    paths = set()
    for call, base, path in re.findall(r'^\d+ +(\w+)\((?:\w+<([^>]*)>, )?"([^"]+)"', log.read_text(), re.MULTILINE):
        if call not in ("symlink", "symlinkat"):
            paths.add(os.path.normpath(os.path.join(folder, base, path)))
    return {path for path in paths if path.startswith(f"{folder}/")}


def random_script(generator):
    names = ["a", "b", "d", "d/a", "d/e", "d/e/b", "./d//a", "d/../b", "d/e/../a"]
    commands = ["cat {0}", "ls -l {0}", "test -x {0}", "echo x > {0}", "echo x >> {0}", "rm -r {0}"]
    commands += ["mkdir d d/e {0}"]
    commands += ["mv {0} {1}", "cp -r {0} {1}", "ln {0} {1}", "ln -s {0} {1}", "find {0}", "touch {0}", "./{0}"]
    lines = [generator.choice(commands).format(*generator.sample(names, 2)) for _ in range(40)]
    return "\n".join(["exec >/dev/null 2>&1", *lines, "rm -rf a b d"])


@pytest.mark.parametrize("seed", range(4))
def test_every_path_that_strace_sees_in_a_random_script_is_recorded(folder, seed):
    command = ["sh", "-c", random_script(random.Random(seed))]
    expected = paths_in_strace(folder, command)
    observation = observe(folder, command)
    assert expected
    assert expected <= set(map(os.path.normpath, observation.accesses))
    assert observation.blind_spots == []


JAVA_PROGRAM = """
class Main { public static void main(String[] arguments) throws Exception { new java.io.FileReader("data"); } }
"""


@pytest.mark.parametrize(
    ("command", "name", "text"),
    [
        ("gcc -c -pipe -I include main.c", "main.c", '#include "data"\n#include <stdio.h>'),
        ("node main.js", "main.js", "require('fs').promises.readFile('data')"),
        ("java Main.java", "Main.java", JAVA_PROGRAM),
    ],
    ids=["gcc", "node", "java"],
)
def test_programs_in_other_languages_are_followed(folder, command, name, text):
    if not shutil.which(command.split()[0]) or (name.endswith(".java") and not shutil.which("javac")):
        pytest.skip(f"{command.split()[0]} is not installed")
    (folder / name).write_text(text)
    (folder / "data").touch()
    observation = observe(folder, command.split())
    assert used(observation, folder)["data"].read
    assert observation.blind_spots == []
