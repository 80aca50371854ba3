"""Compiles OpenCL C for AMD's and Intel's GPUs with neither at hand, by the compilers that `ci/compilers` installs."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from clarrays._runtime.families import Family

HOME = Path(os.environ.get("CLARRAYS_COMPILERS") or Path(__file__).parents[1] / ".venv" / "compilers")


class Target(NamedTuple):
    """A chip, and what one of its cores holds. A core is AMD's work-group processor or CU, or Intel's Xe core."""

    name: str
    waves: int
    local_kb: int
    # AMD's only: the registers that one lane of each of the four SIMDs has, and how many are handed out at a time.
    registers: int = 0
    register_block: int = 0

    @property
    def is_amd(self) -> bool:
        return self.name.startswith("gfx")


TARGETS: dict[Family, Target] = {
    "rdna2": Target("gfx1030", waves=64, local_kb=128, registers=1024, register_block=16),
    "rdna3": Target("gfx1100", waves=64, local_kb=128, registers=1536, register_block=24),
    "rdna4": Target("gfx1201", waves=64, local_kb=128, registers=1536, register_block=24),
    "cdna": Target("gfx90a", waves=32, local_kb=64, registers=512, register_block=8),
    "xe-lp": Target("tgllp", waves=112, local_kb=128),
    "arc-a": Target("dg2", waves=128, local_kb=128),
    "arc-b": Target("bmg", waves=64, local_kb=128),
}


class Usage(NamedTuple):
    """What one kernel takes."""

    registers: int  # Intel's compiler tells only the size of the file that it chose
    spilled_bytes: int  # a work-item's, with its private arrays that lie in memory
    local_bytes: int
    wave_size: int
    occupancy: float  # the share of a core's waves that can be resident


class Compiled(NamedTuple):
    kernels: dict[str, Usage]
    assembly: str  # if it was asked for


class CompileError(Exception):
    """Its message is the compiler's."""


def compile_for(family: Family, source: str, options: str = "-cl-std=CL1.2", *, disassembles: bool = True) -> Compiled:
    target = TARGETS[family]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "program.cl").write_text(source)
        return (_compile_for_amd if target.is_amd else _compile_for_intel)(target, folder, options, disassembles)


def _compile_for_amd(target: Target, folder: Path, options: str, disassembles: bool) -> Compiled:
    chip = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={target.name}", "-mcode-object-version=5"]
    libraries = f"--rocm-device-lib-path={HOME}/amd/lib/amdgcn/bitcode"
    _run(folder, "clang-19", *chip, *options.split(), "-w", "-O3", libraries, "program.cl", "-o", "program.hsaco")
    notes = _run(folder, "llvm-readelf-19", "--notes", "program.hsaco")
    kernels = {}
    for entry in re.split(r"^  - ", notes.partition("amdhsa.kernels:")[2].partition("amdhsa.target")[0], flags=re.M)[
        1:
    ]:
        fields = dict(re.findall(r"^    \.(\w+): +(\S+)", entry, re.M))
        registers, local = int(fields["vgpr_count"]), int(fields["group_segment_fixed_size"])
        wave_size, group_size = int(fields["wavefront_size"]), int(fields["max_flat_workgroup_size"])
        waves = 4 * (target.registers // _round_up(max(registers, 1), target.register_block))
        occupancy = _occupancy(target, waves, -(-group_size // wave_size), _round_up(local, 512))
        spilled = int(fields["private_segment_fixed_size"])
        kernels[fields["name"]] = Usage(registers, spilled, local, wave_size, occupancy)
    return Compiled(kernels, _run(folder, "llvm-objdump-19", "--disassemble", "program.hsaco") if disassembles else "")


def _compile_for_intel(target: Target, folder: Path, options: str, disassembles: bool) -> Compiled:
    libraries = next((HOME / "intel/usr/lib").glob("*-linux-gnu"))
    loader, program = next(libraries.glob("ld-linux*")), next((HOME / "intel/usr/bin").glob("ocloc*"))
    ocloc = [str(loader), "--library-path", str(libraries), str(program)]
    output = ["--format", "zebin", "-output", "program", "-output_no_suffix"]
    _run(folder, *ocloc, "compile", "-file", "program.cl", "-device", target.name, *output, "-options", f"{options} -w")
    _run(
        folder,
        *ocloc,
        "disasm",
        "-file",
        "program.bin",
        "-dump",
        "parts",
        *["-skip-asm-translation"] * (not disassembles),
    )
    notes = (folder / "parts/.ze_info").read_text().partition("\nkernels_misc_info:")[0]
    kernels = {}
    for entry in re.split(r"^  - name: +", notes, flags=re.M)[1:]:
        if not (group := re.search(r"required_work_group_size: \[ (\d+)", entry)):
            continue
        fields = {key: int(value) for key, value in re.findall(r"^      (\w+): +(\d+)$", entry, re.M)}
        registers, local, wave_size = fields["grf_count"], fields.get("slm_size", 0), fields["simd_size"]
        allotted = local and max(1024, 1 << (local - 1).bit_length())
        waves = target.waves * 128 // max(registers, 128)
        occupancy = _occupancy(target, waves, -(-int(group[1]) // wave_size), allotted)
        spilled = -(-(fields.get("spill_size", 0) + fields.get("private_size", 0)) // wave_size)
        kernels[entry.split()[0]] = Usage(registers, spilled, local, wave_size, occupancy)
    return Compiled(kernels, "".join(path.read_text() for path in sorted((folder / "parts").glob(".text.*.asm"))))


def _occupancy(target: Target, waves_by_registers: int, waves_of_group: int, local_bytes: int) -> float:
    """Only whole groups are resident."""
    groups = min(target.waves, waves_by_registers) // waves_of_group
    if local_bytes:
        groups = min(groups, 1024 * target.local_kb // local_bytes)
    return groups * waves_of_group / target.waves


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def _run(folder: Path, *command: str) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise CompileError((done.stdout + done.stderr)[-1500:])
    return done.stdout
