"""A package index on loopback with made-up packages, and a project that builds without any other package."""

import functools
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


def write_wheel(folder, name, version, requires=(), files=None):
    """By default the package is one module, which has its version in VERSION."""
    info = f"{name}-{version}.dist-info"
    files = dict(files or {f"{name}/__init__.py": f"VERSION = {version!r}\n"})
    requirements = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirements}"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return path


class Handler(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Cache-Control", "max-age=600")  # as PyPI does
        super().end_headers()

    def log_message(self, *args):
        pass


class Index:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
        self.url = f"http://127.0.0.1:{self._server.server_port}/"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def release(self, name, version, **wheel):
        return write_wheel(self.folder / name, name, version, **wheel)

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


# It packs src/, or for an editable install a path to it. The version and the requirements come from text files.
BACKEND = """
    import pathlib, zipfile

    def _build(folder, files):
        version = pathlib.Path("version.txt").read_text().strip()
        requires = "".join(f"Requires-Dist: {line}\\n" for line in pathlib.Path("requires.txt").read_text().split())
        info = f"app-{version}.dist-info"
        files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\\nName: app\\nVersion: {version}\\n{requires}"
        files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
        files[f"{info}/RECORD"] = "".join(f"{path},,\\n" for path in [*files, f"{info}/RECORD"])
        name = f"app-{version}-py3-none-any.whl"
        with zipfile.ZipFile(pathlib.Path(folder, name), "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
        return name

    def build_wheel(folder, config_settings=None, metadata_directory=None):
        sources = sorted(pathlib.Path("src").rglob("*.py"))
        return _build(folder, {str(path.relative_to("src")): path.read_text() for path in sources})

    def build_editable(folder, config_settings=None, metadata_directory=None):
        return _build(folder, {"app.pth": str(pathlib.Path("src").resolve())})
"""


def write_app(project, requires=""):
    project.write("backend/backend.py", BACKEND)
    project.write("pyproject.toml", '[build-system]\nrequires=[]\nbuild-backend="backend"\nbackend-path=["backend"]\n')
    project.write("version.txt", "1")
    project.write("requires.txt", requires)
    project.write("src/app/__init__.py", "VERSION = 'a'\n")
