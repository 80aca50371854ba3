"""Runs the main example or the tests from a checkout, on any system, with nothing but Python.

    python run.py example [ARGUMENT...]   trains a network on handwritten digits
    python run.py test [ARGUMENT...]      runs the quick tests; the arguments go to pytest
    python run.py setup EXTRA[,EXTRA...]  only installs clarrays with those extras of setup.cfg

Each installs what it needs into .venv, or into the folder that CLARRAYS_VENV names.
"""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent
VENV = Path(os.environ.get("CLARRAYS_VENV") or ROOT / ".venv").resolve()
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# The extra that each command needs, and its arguments to Python.
COMMANDS = {
    "example": ("examples", ["examples/digits.py"]),
    "test": ("test", ["-m", "pytest", "--quiet", "--numprocesses", "auto", "--maxprocesses", "8"]),
}


def set_up(extras: set[str]) -> None:
    """Notes what it has installed, so that the next run need not ask pip."""
    note, recipe = VENV / "clarrays-extras.txt", recipe_digest()
    noted = note.read_text().split() if note.exists() and PYTHON.exists() else []
    installed = set(noted[1:]) if noted[:1] == [recipe] else set()
    if extras <= installed:
        return
    create_environment()
    wanted = f"[{','.join(sorted(extras))}]"
    print(f"Installing clarrays{wanted} into {VENV}", flush=True)
    pip_install("--editable", f".{wanted}")
    get_driver()
    note.write_text(" ".join([recipe, *sorted(installed | extras)]))


def recipe_digest() -> str:
    """Changes with the requirements, and with the checkout's place, which the installation points to."""
    files = [(ROOT / name).read_bytes() for name in ("setup.cfg", "setup.py", "pyproject.toml")]
    return hashlib.sha256(b"".join([os.fsencode(ROOT), *files])).hexdigest()


def create_environment() -> None:
    if PYTHON.exists() and not error_of(PYTHON, "-c", "import pip"):
        return
    if sys.platform == "linux" and error_of(sys.executable, "-c", "import ensurepip"):
        install_from_debian("python3-venv")
    for link in VENV.glob("bin/python*"):  # venv would keep a link to a Python that is gone
        link.unlink()
    call(sys.executable, "-m", "venv", VENV)


def pip_install(*arguments: str) -> None:
    # Compiling every module ahead would take longer than the rest of the installation.
    call(PYTHON, "-m", "pip", "install", "--quiet", "--no-compile", *arguments)


def get_driver() -> None:
    """If no device works, installs what the CPU needs. Where that cannot be done, clarrays says what to do."""
    if not (error := device_error()):
        return
    if sysconfig.get_platform() == "win-amd64":
        print("No OpenCL device was found, so the CPU gets Intel's driver, a download of 120 MB", flush=True)
        pip_install("intel-opencl-rt==2026.*")
        error = device_error()
    elif sys.platform == "linux" and can_install_from_debian():
        # pip has brought PoCL for x86-64, but it links every kernel with the system's linker and gcc's libraries.
        install_from_debian("gcc" if platform.machine() == "x86_64" else "pocl-opencl-icd")
        error = device_error()
    if error:
        sys.exit(error)


def device_error() -> str:
    script = """
import os, sys, clarrays
os.environ.pop("CLARRAYS_DEVICE", None)
try:
    clarrays.empty(1, "uint8")
except RuntimeError as error:
    sys.exit(str(error))
"""
    return error_of(PYTHON, "-c", script)


def can_install_from_debian() -> bool:
    return bool(shutil.which("apt-get")) and os.geteuid() == 0


def install_from_debian(package: str) -> None:
    if not can_install_from_debian():
        sys.exit(f"Install this first (on Debian or Ubuntu): sudo apt-get install {package}")
    print(f"Installing {package} with apt-get", flush=True)
    call("apt-get", "update", "-qq")
    call("apt-get", "install", "-y", "-qq", package)


def error_of(*command: str | Path) -> str:
    """Empty if the command succeeds."""
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    return (result.stderr.strip() or f"{command[0]} ended with status {result.returncode}") if result.returncode else ""


def call(*command: str | Path) -> None:
    if status := subprocess.call(command):
        sys.exit(f"This failed with status {status}: {' '.join(map(str, command))}")


def prepare_for_many_processes() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, on cores that other tests need
    if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):  # each process would compile NumPy, SciPy and clarrays anew
        os.environ.setdefault("PYTHONPYCACHEPREFIX", str(VENV / "bytecode"))


def hand_over(arguments: list[str]) -> NoReturn:
    if os.name != "nt":
        os.execv(PYTHON, [str(PYTHON), *arguments])
    # On Windows, exec would give the prompt back at once. The child gets Ctrl-C too, and decides when to stop.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call([PYTHON, *arguments]))


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"clarrays needs Python 3.11 or later, and this is {platform.python_version()}")
    os.chdir(ROOT)
    command, *rest = arguments or [""]
    if command in COMMANDS:
        extra, start = COMMANDS[command]
        set_up({extra})
        if command == "test":
            prepare_for_many_processes()
        hand_over([*start, *rest])
    elif command == "setup" and len(rest) == 1:
        set_up(set(rest[0].split(",")))
    elif command in ("-h", "--help"):
        print(__doc__)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
