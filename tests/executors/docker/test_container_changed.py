from tests.reuse.support import changed, edit, make_suite, reasons, record


def test_changed_reuses_results_in_a_container(project, python):
    files = {
        "app.py": "def f():\n    return 1\ndef g():\n    return 2\n",
        "tests/test_f.py": "import app\ndef test_f(): assert app.f() == 1\n",
        "tests/test_g.py": "import app\ndef test_g(): assert app.g() == 2\n",
    }
    make_suite(project, files, keys=f"container: {python}")
    record(project)
    edit(project, "app.py", "1", "3")
    assert reasons(changed(project, expect=1)) == {"test_f.py": "function f in app.py changed"}
