"""Conventions that hold throughout the source."""

import ast
import json
import subprocess
import sys
from collections import Counter

from support import ROOT

from dcc.checks.base import Check
from dcc.steps.base import STEPS, Transform, step_class

SOURCES = {
    path.relative_to(ROOT / "dcc").as_posix(): path.read_text(encoding="utf-8")
    for path in sorted((ROOT / "dcc").rglob("*.py"))
}
# The libraries come first, since what importing them does is not dcc's doing.
IMPORT_EVERYTHING = """
import gc, importlib, json, locale, logging, os, signal, sys, threading, warnings

libraries, modules = json.loads(sys.argv[1])
for name in libraries:
    try:
        importlib.import_module(name)
    except ImportError:
        pass
import numpy, pyarrow

def state():
    return {
        "environment": dict(os.environ),
        "folder": (os.getcwd(), os.listdir()),
        "path": (list(sys.path), list(sys.meta_path)),
        "warnings": (list(warnings.filters), warnings.showwarning, warnings.formatwarning),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "threads": threading.active_count(),
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), sys.excepthook),
        "streams": [(stream, stream.encoding, stream.errors) for stream in (sys.stdout, sys.stderr)],
        "locale": locale.setlocale(locale.LC_ALL),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "numpy": (numpy.geterr(), numpy.get_printoptions()),
        "arrow": (pyarrow.cpu_count(), pyarrow.default_memory_pool().backend_name),
    }

before = state()
for name in modules:
    importlib.import_module(name)
print(*(name for name, now in state().items() if now != before[name]))
"""


def nodes(kind):
    trees = map(ast.parse, SOURCES.values())
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, kind)]


def test_importing_changes_no_process_state(tmp_path):
    imported = {alias.name for node in nodes(ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes(ast.ImportFrom)}
    libraries = sorted(name for name in imported if name.partition(".")[0] != "dcc")
    names = (name.removesuffix(".py").replace("/", ".") for name in SOURCES)
    modules = [f"dcc.{name}".removesuffix(".__init__") for name in names if name != "__main__"]
    arguments = [sys.executable, "-c", IMPORT_EVERYTHING, json.dumps([libraries, modules])]
    assert subprocess.check_output(arguments, cwd=tmp_path, text=True).split() == []


def test_values_are_hidden_in_one_place():
    naming = [name for name, text in SOURCES.items() if "MASKED" in text]
    assert naming == ["model/masking.py", "model/secrets.py"]


def test_no_class_name_is_defined_twice():
    counts = Counter(node.name for node in nodes(ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_transform_is_a_check():
    def descendants(kind):
        return [one for child in kind.__subclasses__() for one in (child, *descendants(child))]

    for kind in STEPS:
        step_class([kind])  # Imports its transforms.
    transforms = descendants(Transform)
    assert transforms
    assert [kind for kind in transforms if issubclass(kind, Check)] == []
