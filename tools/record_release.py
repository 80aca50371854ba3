"""Records what a release promises in `tests/released/<version>/`, which the tests then hold later code to.

It records whichever clarrays is importable, on a device with float64:

    PYTHONPATH=<checkout of the release> python tools/record_release.py
"""

from __future__ import annotations

import argparse
import ast
import importlib
import inspect
import io
import json
import os
import pickle
import re
import runpy
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout, suppress
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np

import clarrays as ca

TESTS = Path(__file__).resolve().parents[1] / "tests"

# A device's own winners suit only its kind, and `tune` finds all of the roles only on a GPU. This tiling suits any.
_TILING = {"tile_m": 64, "tile_n": 64, "tile_k": 8, "item_m": 4, "item_n": 16, "slices": 1, "reads_ahead": False}
_ROLES = "large", "shallow", "medium", "square", "small", "narrow", "stacked"
# Special methods that are no way to use an object, or whose work the stored pickles check.
_PLUMBING = re.compile(r"__(init|new|post_init|(get|set|del)attr|(get|set)state|reduce(_ex)?|getnewargs|replace)__")


def public_names(module: ModuleType = ca) -> Iterator[tuple[str, Any]]:
    """Everything in `__all__`, and in that of each module there, by its dotted name."""
    for name in module.__all__:
        value = getattr(module, name)
        yield f"{module.__name__}.{name}", value
        if isinstance(value, ModuleType) and is_ours(value):
            yield from public_names(value)


def is_ours(value: Any) -> bool:
    """Whether clarrays defines it, and does not just pass on NumPy's."""
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(home).partition(".")[0] == "clarrays"


def instances() -> dict[str, Any]:
    """An object of each public class, and of each class that users only meet as a result."""
    with ca.profile() as profile:
        x = ca.asarray(np.arange(3, dtype="int32")).copy()
        x.get()
    stored = io.BytesIO()
    ca.savez(stored, x)
    stored.seek(0)
    return {
        "CLArray": x,
        "CLArray.flags": x.flags,
        "CLArray.flat": x.flat,
        "CLArray.oindex": x.oindex,
        "Device": ca.default_device(),
        "Generator": ca.random.default_rng(0),
        "LinearOperator": ca.sparse.linalg.aslinearoperator(ca.eye(2, dtype="float32")),
        "RandomState": ca.random.RandomState(0),
        "__array_namespace_info__": ca.__array_namespace_info__(),
        "add": ca.add,
        "bsr_array": ca.sparse.bsr_array(np.eye(2, dtype="float32"), blocksize=(2, 2)),
        "coo_array": ca.sparse.coo_array(np.eye(2, dtype="float32")),
        "csc_array": ca.sparse.csc_array(np.eye(2, dtype="float32")),
        "csr_array": ca.sparse.csr_array(np.eye(2, dtype="float32")),
        "csr_matrix": ca.sparse.csr_matrix(np.eye(2, dtype="float32")),
        "custom_jvp": ca.custom_jvp(abs),
        "custom_vjp": ca.custom_vjp(abs),
        "divmod": ca.divmod,
        "jit": ca.jit(abs),
        "load()": ca.load(stored),
        "poly1d": ca.poly1d([1, 2]),
        "profile()": profile,
        "profile().kernels[0]": profile.kernels[0],
        "profile().transfers[0]": profile.transfers[0],
        "unique_all()": ca.unique_all(x),
        "unique_counts()": ca.unique_counts(x),
        "unique_inverse()": ca.unique_inverse(x),
    }


def members(instance: Any) -> dict[str, Any]:
    """Its public methods, special ones included, and None for each other public attribute."""
    found = {}
    for name in dir(instance):
        static = inspect.getattr_static(instance, name, None)
        if name.startswith("_"):
            if name.endswith("__") and inspect.isfunction(static) and not _PLUMBING.fullmatch(name):
                found[name] = getattr(instance, name)
        elif inspect.isdatadescriptor(static):  # a property is not run, as it may compute
            found[name] = None
        elif hasattr(instance, name):  # a name that only NumPy has is there just to raise an error
            value = getattr(instance, name)
            found[name] = value if inspect.isroutine(value) else None
    return found


def signature(value: Any) -> str | None:
    """Its parameters as Python spells them, with each default's repr. None if it is not a callable of ours."""
    if not (callable(value) and is_ours(value)):
        return None
    if isinstance(value, type) and issubclass(value, dict | Exception) and "__init__" not in vars(value):
        return None  # it takes what Python's own class takes
    parameters = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else default_text(p.default))
        for p in inspect.signature(value).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def default_text(default: Any) -> Any:
    """A literal as it is, and anything else as a string that is the same in every process."""
    if default is None or type(default) in (bool, int, float, str, tuple):
        with suppress(ValueError):  # an infinity has no literal
            return ast.literal_eval(repr(default))
    return "<object>" if " at 0x" in repr(default) else f"<{getattr(default, '__name__', default)}>"


def command_line(*words: str) -> dict[str, list[str]]:
    """The flags of `python -m clarrays` and of each of its commands, as the help lists them."""
    with patch("sys.argv", ["clarrays", *words, "--help"]), redirect_stdout(io.StringIO()) as out, suppress(SystemExit):
        sys.modules.pop("clarrays.__main__", None)  # or runpy warns that it has been imported
        runpy.run_module("clarrays", run_name="__main__")
    text = re.sub(r"\x1b\[[\d;]*m", "", out.getvalue())
    options = " ".join(re.findall(r"^  (-\S+(?: \S+)*)", text, re.MULTILINE))
    found = {" ".join(["clarrays", *words]): sorted(re.findall(r"(?<!\S)--?[\w-]+", options))}
    if commands := re.search(r"^  \{([\w,-]+)\}", text, re.MULTILINE):
        for command in commands[1].split(","):
            found |= command_line(*words, command)
    return found


def variables() -> list[str]:
    """The environment variables that the source names in a string of their own."""
    sources = (file.read_text(encoding="utf-8") for file in Path(ca.__file__).parent.rglob("*.py"))
    return sorted({name for source in sources for name in re.findall(r'"(CLARRAYS_[A-Z_]+)"', source)})


def _interface() -> dict[str, Any]:
    return {
        "names": {name: signature(value) for name, value in public_names()},
        "members": {
            label: {name: signature(member) for name, member in members(instance).items()}
            for label, instance in instances().items()
        },
        "commands": command_line(),
        "variables": variables(),
    }


def _objects(samples: Any) -> Iterator[tuple[str, Any]]:
    yield from ((f"arrays/{name}", make(ca)) for name, make in samples.ARRAYS.items())
    yield from ((f"uniques/{name}", make(ca)) for name, make in samples.UNIQUES.items())
    yield from ((f"functions/{name}", make()) for name, (make, _) in samples.FUNCTIONS.items())
    yield from ((f"objects/{name}", make()) for name, (make, _, _) in samples.OBJECTS.items())
    for name, (kind, dense, options) in samples.SPARSE.items():
        yield f"sparse/{name}", getattr(ca.sparse, f"{kind}_array")(dense, **options)
    generator = ca.random.default_rng(samples.SEED)
    samples.DRAWS["random"](generator)
    yield "generator", generator


def _callables() -> dict[str, str]:
    """A pickle of each, in the protocol that is text."""
    ca.random.seed(0)  # a pickle of `random.normal` holds the shared generator
    found = {name: value for name, value in public_names() if callable(value) and is_ours(value)}
    return {name: pickle.dumps(value, 0).decode("ascii") for name, value in found.items()}


def _streams(samples: Any) -> dict[str, Any]:
    drawn = {name: samples.drawn_twice(name) for name in [*samples.DRAWS, *samples.SHARED_DRAWS]}
    return {name: {"dtype": a.dtype.name, "first": a.tolist(), "second": b.tolist()} for name, (a, b) in drawn.items()}


def _tuning() -> dict[str, Any]:
    """A file from the writer that `tune` uses, and what its path was made from."""
    # The writer is private, and not in the same module in every release.
    modules = [vars(module) for module in list(sys.modules.values()) if is_ours(module)]
    home = next(names for names in modules if names["__name__"].endswith(".tuning_file"))
    device, roles = ca.default_device(), dict.fromkeys(_ROLES, _TILING)
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, CLARRAYS_CACHE_DIR=cache):
        home["save"](device, {"matmul": {"float32": roles, "float64": roles}})
        (file,) = Path(cache).rglob("*.json")
        path, content = file.relative_to(cache).as_posix(), json.loads(file.read_bytes())
    return {"platform": device.platform, "device": device.name, "path": path, "content": content}


def _as_json(value: Any, indent: str = "") -> str:
    """With each entry of a dict on a line, and each list on one."""
    if not (isinstance(value, Mapping) and value):
        return json.dumps(value)
    entries = (f"{indent}  {json.dumps(key)}: {_as_json(inner, indent + '  ')}" for key, inner in value.items())
    return "{\n" + ",\n".join(entries) + f"\n{indent}}}"


def record(folder: Path) -> None:
    sys.path.append(str(TESTS))
    samples = importlib.import_module("released.samples")
    texts = {"interface": _interface(), "callables": _callables(), "streams": _streams(samples), "tuning": _tuning()}
    pickles = {name: pickle.dumps(value) for name, value in _objects(samples)}
    arrays = {name: make(ca) for name, make in samples.ARRAYS.items()}
    folder.mkdir(parents=True)
    for name, content in texts.items():
        (folder / f"{name}.json").write_text(_as_json(content) + "\n", encoding="utf-8")
    for name, pickled in pickles.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.pickle").write_bytes(pickled)
    ca.save(folder / "transposed.npy", arrays["transposed"])
    ca.savez(folder / "arrays.npz", **arrays)
    ca.savez_compressed(folder / "compressed.npz", **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=TESTS / "released" / ca.__version__)
    folder = parser.parse_args().folder
    if folder.exists():
        sys.exit(f"{folder} exists, and a release's record never changes; raise the version, or name another folder")
    if not ca.default_device().has_float64:
        sys.exit("the record holds float64; set CLARRAYS_DEVICE to a device that has it")
    record(folder)
    print(f"Recorded {Path(ca.__file__).parent} in {folder}")


if __name__ == "__main__":
    main()
