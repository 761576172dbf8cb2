import sys
import textwrap

from tests.injected.every_python import every_python, run_script

SHOP = """\
import collections, enum, inspect, logging, sys, traceback, typing, warnings
def add(a=1):
    return a + 1
def unused():
    return 0
def numbers():
    try:
        yield 1
    finally:
        add()
async def fetch():
    return 1
class Cart:
    def total(self):
        return add()
def call(function):
    return function()
def log():
    logging.getLogger("shop").addHandler(logging.NullHandler())
    logging.getLogger("shop").warning("hello")
def where():
    return inspect.currentframe().f_back.f_lineno
def fail():
    raise ValueError
def warn():
    warnings.warn("old", DeprecationWarning)
def make_types():
    collections.namedtuple("P", "x"), enum.Enum("E", "a"), typing.TypeVar("T"), typing.NamedTuple("N", [("x", int)])
def raised_at():
    try:
        fail()
    except ValueError as error:
        return error.__traceback__.tb_next.tb_lineno
"""

# Each scenario runs in a fork of a process that has imported `shop`, as a test file does.
DRIVER = """
import json, os, sys, traceback
from lanes_injected.executed_functions import FunctionTracer
ROOT = os.path.abspath("project")
sys.path.insert(0, ROOT)
{before}
tracer = FunctionTracer(lambda path: path.startswith(ROOT + os.sep))
import shop

def report():
    found = tracer.executed()[os.path.join(ROOT, "shop.py")]
    if found.is_whole:
        return "whole"
    moved = {{name for _, name in found.positioned}}
    names = {{name for _, name in found.functions}} - {{"<module>", "Cart"}}
    return " ".join(sorted(name + "@" * (name in moved) for name in names))

results = {{}}
for name, scenario in {scenarios!r}.items():
    read, write = os.pipe()
    if os.fork() == 0:
        try:
            tracer.continue_in_fork()
            exec(scenario, dict(globals()))
            os.write(write, report().encode())
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    os.close(write)
    results[name] = os.read(read, 10000).decode()
    os.wait()
print(json.dumps(results))
"""


def check(minor, project, expected, before=""):
    """`expected` maps a scenario to the functions that it has used, with @ if their lines matter, or to "whole"."""
    project.write("project/shop.py", SHOP)
    scenarios = {scenario: textwrap.dedent(scenario) for scenario in expected}
    assert run_script(minor, project.root, DRIVER.format(before=before, scenarios=scenarios)) == expected


@every_python
def test_the_functions_that_ran_are_reported(minor, project):
    expected = {
        "pass": "",
        "shop.Cart().total()": "add total",
        "for _ in range(70000): shop.add()": "add",
        "list(shop.numbers())": "add numbers",
        "list(shop.fetch().__await__())": "fetch",
        "import threading; thread = threading.Thread(target=shop.add); thread.start(); thread.join()": "add",
        "shop.add(); tracer.executed(); shop.unused()": "add unused",
        "import importlib; shop.add(); importlib.reload(shop); shop.unused()": "add unused",
        "import subprocess; subprocess.run(['true'])": "",
        "import inspect, unittest.mock; inspect.signature(shop.add); unittest.mock.create_autospec(shop.Cart)": "",
    }
    check(minor, project, expected)


@every_python
def test_a_generator_that_gets_an_exception_before_it_starts_runs_none_of_its_body(minor, project):
    scenario = """
        try:
            shop.numbers().throw(ValueError)
        except ValueError:
            traceback.format_exc()
    """
    check(minor, project, {scenario: "numbers@"})


@every_python
def test_a_function_whose_code_is_read_or_copied_counts_as_executed(minor, project):
    expected = {
        "import dis; list(dis.get_instructions(shop.add))": "add@",
        "import marshal; marshal.dumps(shop.add.__code__)": "add@",
        "type(shop.add)(shop.add.__code__.replace(co_name='x', co_filename='y'), {})(1)": "add@",
        "shop.numbers().gi_code.co_consts": "numbers@",
        "import inspect; inspect.getclosurevars(shop.Cart.total)": "total@",
        "import inspect; inspect.getsource(shop.add)": "whole",
    }
    check(minor, project, expected)


@every_python
def test_the_whole_file_counts_if_its_code_may_have_run_unseen(minor, project):
    hook = """
        import importlib.machinery, importlib.util
        class Loader(importlib.machinery.SourceFileLoader): pass
        spec = importlib.util.spec_from_file_location("other", loader=Loader("other", shop.__file__))
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
    """
    expected = {
        "import multiprocessing as m; child = m.get_context('fork').Process(); child.start(); child.join()": "whole",
        "import subprocess; subprocess.run(['true'], preexec_fn=shop.add)": "whole",
        "import runpy; runpy.run_path('project/shop.py')": "whole",
        "import runpy; del sys.modules['shop']; runpy.run_module('shop')": "whole",
        "exec(compile('', 'project/shop.py', 'exec'))": "whole",
        hook: "whole",
    }
    check(minor, project, expected)


@every_python
def test_a_subinterpreter_makes_every_file_count(minor, project):
    module = {13: "_interpreters"}.get(minor, "_xxsubinterpreters" if minor < 13 else "concurrent.interpreters")
    check(minor, project, {f"import {module} as interpreters; interpreters.create()": "whole"})


@every_python
def test_a_module_from_before_the_start_counts_whole(minor, project):
    check(minor, project, {"pass": "whole", "import importlib; importlib.reload(shop)": "whole"}, before="import shop")


@every_python
def test_a_fork_at_start_up_counts_for_every_later_unit(minor, project):
    project.write("project/shop.py", "import os\nif os.fork() == 0: os._exit(0)\nos.wait()")
    script = DRIVER.format(before="", scenarios={"first": "pass", "second": "pass"})
    assert run_script(minor, project.root, script) == {"first": "whole", "second": "whole"}


@every_python
def test_line_numbers_matter_only_where_they_could_be_seen(minor, project):
    expected = {
        "shop.add(); shop.call(shop.where)": "add call@ where@",
        "shop.call(shop.log)": "call log@",
        "shop.call(shop.make_types)": "call make_types",
        "shop.add(); shop.call(traceback.extract_stack)": "add call@",
        "try: shop.call(shop.fail)\nexcept ValueError: pass": "call fail",
        "try: shop.call(shop.fail)\nexcept ValueError: traceback.format_exc()": "call@ fail@",
        "shop.raised_at()": "fail@ raised_at@",
        "shop.warn()": "warn@",
    }
    check(minor, project, expected)


@every_python
def test_trace_functions_keep_working_and_hide_nothing(minor, project):
    scenario = """
        seen = []
        def trace(frame, event, argument):
            seen.append(event)
            shop.unused()
            return trace
        sys.settrace(trace)
        shop.add(), shop.add()
        sys.settrace(None)
        assert seen == ["call", "line", "return"] * 2, seen
    """
    check(minor, project, {scenario: "whole" if minor >= 12 else "add unused"})


@every_python
def test_losing_the_means_to_trace_makes_every_file_count(minor, project):
    refusal = "def refuse(event, _):\n  if event == 'sys.addaudithook': raise RuntimeError\nsys.addaudithook(refuse)"
    project.write("project/shop.py", SHOP)
    script = DRIVER.format(before=refusal, scenarios={}) + "print(json.dumps(list(tracer.executed())))"
    assert run_script(minor, project.root, script) == []
    if minor < 12:
        check(minor, project, {"pass": "whole"}, before="sys.modules['ctypes'] = None")
        return
    check(minor, project, {"sys.monitoring.free_tool_id(4)": "whole", "sys.monitoring.set_events(4, 0)": "whole"})
    check(minor, project, {"shop.add(); sys.monitoring.restart_events(); shop.unused()": "add unused"})
    check(minor, project, {"shop.add()": "add"}, before="sys.monitoring.use_tool_id(4, 'other')")
    check(minor, project, {"pass": "whole"}, before="for tool in 3, 4: sys.monitoring.use_tool_id(tool, 'other')")


@every_python
def test_finalizers_at_shutdown_run_quietly(minor, project):
    project.write("project/shop.py", SHOP)
    late = """
class Late:
    def __del__(self, frame=sys._getframe, write=os.write):
        frame().f_code, write(1, b'"finalized"')
sys.late = Late()
sys.stdout.flush()
"""
    assert run_script(minor, project.root, DRIVER.format(before="", scenarios={}) + late) == "finalized"


UNDER_PYTEST = """
import json, os, sys
import coverage, pytest
from lanes_injected.executed_functions import FunctionTracer
root = os.path.abspath(sys.argv[1])
tracer = FunctionTracer(lambda path: path.startswith(root + os.sep))
os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
measurement = coverage.Coverage(data_file=None, source=[root])
measurement.start()
assert pytest.main([root, "-k", "first", "-p", "no:cacheprovider"]) == 0
measurement.stop()
result = {"covered": sorted(measurement.get_data().lines(os.path.join(root, "cart.py")))}
for path, found in tracer.executed().items():
    result[os.path.basename(path)] = [sorted(found.functions), sorted(found.positioned), found.is_whole]
print(json.dumps(result))
"""


def test_pytests_rewritten_modules_are_traced_beside_coverage_and_after_a_move(project):
    project.write("one/cart.py", "def add():\n    return 1\ndef unused():\n    return 2\n")
    project.write("one/test_cart.py", "import cart\ndef test_first():\n    assert cart.add()\ndef test_second(): pass")
    expected = {
        "covered": [1, 2, 3],
        "cart.py": [[[1, "<module>"], [1, "add"]], [], False],
        "test_cart.py": [[[1, "<module>"], [2, "test_first"]], [], False],
    }
    assert run_script(sys.version_info.minor, project.root, UNDER_PYTEST, "one") == expected
    (project / "one").rename(project / "two")
    assert run_script(sys.version_info.minor, project.root, UNDER_PYTEST, "two") == expected
