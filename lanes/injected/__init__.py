"""Holds the code that Lanes copies into a job, to run in the tested project's own Python.

The modules run on Python 3.9 and later, and import nothing from the rest of Lanes. Apart from the tool that they
extend, they need only the standard library.

- `pytest_plugin` is the entry point of the pytest plugin, and the other `pytest_*` modules are its parts.
- `pytest_pool` makes one pytest the controller of several workers, and the other `pytest_pool_*` modules are its parts.
  `pytest_fork_*` decide whether forking could change a result. `pytest_isolation*` give each test file a process.
- `pytest_reuse` is the plugin for `--changed`, and the `reuse_*` modules are its parts. `executed_*` trace which
  functions a process runs, and `source_*` tell whether an edit touches those.
- `syscall_observer` observes a process tree's system calls on Linux, and the other `syscall_*` modules are its parts.
  Where that is impossible, `python_file_watcher` watches Python's own calls. `file_accesses` holds the result of both.
- `partition` and `grouping` divide tests. The plugin and Lanes itself both use them.
- `nox_hook` patches Nox, for a job or for the listing of sessions, and the other `nox_*` modules are its parts.
  `nox_internals` lists the private names that Lanes needs from Nox.
- `build_backend` builds the project's wheel, and `build_observer` records what that build uses, with the help of
  `build_callers`, `build_compilers`, `build_file_states` and `build_git_queries`.
- `coverage_hook` is installed as `sitecustomize`, and patches coverage.py with the other `coverage_*` modules.
- `sandbox_launcher` starts a sandboxed agent. Unlike the others, it runs in Lanes' own Python.
- `import_guard` and `build_lock` are installed as `sitecustomize`, so that every Python process of the job loads them.
"""
