"""Edits random modules, and compares what the tracer and the outline predict with what the edited module does.

This is a script for each supported Python. It prints how often each prediction was made, and the wrong ones.
"""

import collections
import importlib
import inspect
import json
import os
import random
import sys
import warnings

from lanes_injected.executed_functions import FunctionTracer
from lanes_injected.source_outline import Outline

FUNCTIONS = 4
STATEMENTS = (
    "seen.append({n})",
    "seen.append({n})  # it's {n}",
    "seen.append(LIMIT + a)",
    "seen.append('# {n}')",
    "seen.append('''x\n# {n}\n\n''')",
    'seen.append(f"{{a!r:>{n}}}#{n}")',
    "seen.append({n} + \\\n 1)",
    "seen.append([x + {n} for x in (1, 2)])",
    "seen.append((lambda: {n})())",
    "seen.append(sys._getframe().f_lineno)",
    "seen.append(sys._getframe(1).f_lineno if CALLER.get(__name__) else 0)",
    "depth < 2 and run(f{k}, depth + 1)",
    "depth < 2 and run(Box().m{k}, depth + 1)",
    "self.field{k} = {n}",
    "self.field{k} += {n}",
    "# {n}",
    "",
)
RARE_STATEMENTS = ("yield {n}", "super", "'doc {n}'", "seen.append(f{k}.__code__.co_firstlineno)", "a is {n}", "break")
PRELUDE = """\
import sys, types
seen, CALLER, self = [], {}, types.SimpleNamespace()
def run(function, depth):
    CALLER[__name__] = True
    try:
        list(function(depth) or ())
    except AttributeError:
        seen.append("unset")
def wrap(function):
    return lambda *arguments: function(*arguments)
class Meta(type):
    def __new__(cls, name, bases, namespace):
        seen.append("__classcell__" in namespace)
        return type.__new__(cls, name, bases, namespace)"""


def statement(rng, indent):
    template = rng.choice(RARE_STATEMENTS if rng.random() < 0.03 else STATEMENTS)
    return indent + template.format(n=rng.randrange(1, 9), k=rng.randrange(FUNCTIONS))


def slots_of_module(rng):
    """Return the module as a list of functions, each of which returns a random version of one piece of its text."""
    slots = [lambda: PRELUDE, lambda: f"LIMIT = {rng.randrange(3)}"]
    for prefix, indent, first in (("f", "", ""), ("m", "    ", "self, ")):
        if indent:
            slots.append(lambda: "class Box(metaclass=Meta):")
        for number in range(FUNCTIONS):
            header = f"{indent}def {prefix}{number}({first}depth, a={{}}):"
            slots.append(lambda indent=indent: indent + rng.choice(["", "", "# note", "\n", "@wrap"]))
            slots.append(lambda header=header: header.format(rng.randrange(2)))
            slots += [lambda indent=indent: statement(rng, indent + "    ")] * 3
            slots.append(lambda indent=indent: indent + "    pass")
    slots.append(lambda: rng.choice(["", "", "run(f0, 2)", "seen.append(sys._getframe().f_lineno)"]))
    return slots


def behaviour(name, text, entry):
    """Import the text, call one function, and return all that this shows."""
    with open(f"project/{name}.py", "w") as file:
        file.write(text)
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(name)
    except (SyntaxError, RuntimeError) as error:
        return type(error).__name__
    module.run(getattr(module, entry), 0)
    functions = [getattr(module, f"f{k}") for k in range(FUNCTIONS)]
    functions += [getattr(module.Box, f"m{k}") for k in range(FUNCTIONS)]
    shapes = [(f.__doc__, f.__defaults__, inspect.isgeneratorfunction(f)) for f in functions]
    return module.seen, shapes, sorted(getattr(module.Box, "__static_attributes__", ()))


def main(seed, rounds):
    rng = random.Random(seed)
    root = os.path.abspath("project")
    os.mkdir(root)
    sys.path.insert(0, root)
    sys.dont_write_bytecode = True
    warnings.simplefilter("error")
    tracer = FunctionTracer(lambda path: path.startswith(root + os.sep))
    counts, wrong = collections.Counter(), []
    for number in range(rounds):
        slots = slots_of_module(rng)
        pieces = [slot() for slot in slots]
        text, entry = "\n".join(pieces), f"f{rng.randrange(FUNCTIONS)}"
        old = Outline.of(text.encode())
        if old is None:
            continue
        old = Outline.from_json(json.loads(json.dumps(old.to_json())))
        before = behaviour(f"old{number}", text, entry)
        found = tracer.executed()[os.path.join(root, f"old{number}.py")]
        assert not found.is_whole
        for edit in range(8):
            index = rng.randrange(len(slots))
            edited = "\n".join([*pieces[:index], slots[index](), *pieces[index + 1 :]])
            new = Outline.of(edited.encode())
            if edited == text or new is None:
                continue
            change = old.difference(new, old.functions_of(found.functions), old.functions_of(found.positioned))
            counts["affected" if change else "unaffected"] += 1
            if change is None and behaviour(f"new{number}_{edit}", edited, entry) != before:
                wrong.append([entry, text, edited])
    print(json.dumps({"counts": counts, "wrong": wrong[:1]}))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
