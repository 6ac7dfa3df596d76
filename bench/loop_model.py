#!/usr/bin/env python3
"""Puts the kernels' inner loops, and ggml's, through llvm-mca for CPUs that are not at hand.

It prints a Markdown table of products per cycle. These come from a model: see docs/loop-model.md.
"""

import argparse
import heapq
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
AVX2 = "-mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt"
FLAGS = {
    "neon": "",
    "dotprod": "-march=armv8.2-a+dotprod",
    "i8mm": "-march=armv8.2-a+dotprod+i8mm",
    "avx2": AVX2,
    "avxvnni": f"{AVX2} -mavxvnni",
}


@dataclass(frozen=True)
class Cpu:
    architecture: str
    isa: str
    isa_for_one_row: str
    isa_for_floats: str


CPUS = {
    "neoverse-n1": Cpu("aarch64", "dotprod", "dotprod", "neon"),
    "neoverse-v2": Cpu("aarch64", "i8mm", "dotprod", "neon"),
    "apple-m1": Cpu("aarch64", "dotprod", "dotprod", "neon"),
    "alderlake": Cpu("x86_64", "avxvnni", "avxvnni", "avx2"),
}


@dataclass(frozen=True)
class Loop:
    """A function's inner loop with the most products, or with the fewest if it is for one row."""

    title: str
    source: Path
    isa: str
    function: str  # a regular expression
    one_row: bool = False


def our_loops(cpu: Cpu) -> list[Loop]:
    def ours(title: str, family: str, isa: str, function: str, one_row: bool = False) -> Loop:
        return Loop(title, ROOT / f"src/micro/{family}/{family}_{isa}.c", isa, function, one_row)

    lone = cpu.isa_for_one_row
    return [
        ours("int8", "int8", cpu.isa, "many_passes"),
        ours("blocks Q4_0 and Q8_0", "blocks", cpu.isa, "tiles_SPANS_OF_32_NARROW_0_PLAIN_."),
        ours("blocks Q4_0, one row", "blocks", lone, "tiles_SPANS_OF_32_NARROW_4_PLAIN_.", True),
        ours("blocks Q8_0, one row", "blocks", lone, "tiles_SPANS_OF_32_WIDE_8_PLAIN_.", True),
        ours("attention, f32", "attention", cpu.isa_for_floats, "multiply_strip"),
    ]


def ggml_loops(cpu: Cpu, ggml: Path) -> list[Loop]:
    folder = ggml / "src/ggml-cpu"
    if cpu.architecture == "x86_64":
        repack = folder / "arch/x86/repack.cpp"
        found = [
            (repack, "gemm_q4_b32_8x8_q8_0_lut_avx<block<4, 8> ?>|ggml_gemm_q4_0_8x8_q8_0"),
            (
                folder / "llamafile/sgemm.cpp",
                "tinyBLAS_Q0_AVX<block_q8_0, block_q8_0, float>::gemm4xN",
            ),
            (repack, "gemv_q4_b32_8x8_q8_0_lut_avx<block<4, 8> ?>|ggml_gemv_q4_0_8x8_q8_0"),
            (folder / "arch/x86/quants.c", "ggml_vec_dot_q8_0_q8_0"),
        ]
    else:
        shape = "4x8" if cpu.isa == "i8mm" else "4x4"
        found = [
            (folder / "arch/arm/repack.cpp", f"ggml_{product}_{weights}_{shape}_q8_0")
            for product in ("gemm", "gemv")
            for weights in ("q4_0", "q8_0")
        ]
    titles = ["ggml Q4_0", "ggml Q8_0", "ggml Q4_0, one row", "ggml Q8_0, one row"]
    return [Loop(t, source, cpu.isa, name) for t, (source, name) in zip(titles, found)]


def run(command: list[str], text: str | None = None) -> str:
    try:
        done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        sys.exit(f"{command[0]} is not installed")
    if done.returncode:
        sys.exit(f"{' '.join(command)}\n{done.stderr}")
    return done.stdout


@cache
def disassemble(source: Path, isa: str, architecture: str, compiler: str, llvm: str) -> str:
    """Compiles a file as its own project would."""
    target, is_c = f"{architecture}-linux-gnu", source.suffix == ".c"
    if compiler == "clang":
        command = ["clang" if is_c else "clang++", f"--target={target}"]
    else:
        command = [f"{target}-{'gcc' if is_c else 'g++'}"]
    if source.is_relative_to(ROOT / "src"):
        command += ["-O2", "-std=c11", "-ffp-contract=off", "-fvisibility=hidden"]
        command += ["-fno-schedule-insns"] * (compiler == "gcc" and architecture == "aarch64")
        folders = [ROOT / "include", ROOT / "src"]
    else:
        kernels = next(folder for folder in source.parents if folder.name == "ggml-cpu")
        command += ["-O3", "-DNDEBUG"] + ["-std=c++17"] * (not is_c)
        folders = [kernels, kernels.parent, kernels.parent.parent / "include"]
    command += [*FLAGS[isa].split(), "-D_GNU_SOURCE", "-fPIC", *(f"-I{f}" for f in folders)]
    with tempfile.NamedTemporaryFile(suffix=".o") as output:
        run([*command, "-c", str(source), "-o", output.name])
        return run([f"llvm-objdump-{llvm}", "-dC", "--no-show-raw-insn", output.name])


@dataclass
class Block:
    """Instructions that run from first to last, and the addresses at which they may go on."""

    lines: list[str] = field(default_factory=list)
    exits: list[int] = field(default_factory=list)


BRANCH = re.compile(r"(?:j\w+|b|b\.\w+|[ct]bn?z)\s.*?0x([0-9a-f]+)$")


def basic_blocks(function: str) -> dict[int, Block]:
    lines = {
        int(address, 16): re.sub(r"\s*(<|//|# ).*", "", text)
        for address, text in re.findall(r"^ *([0-9a-f]+):\s+(.*)", function, re.MULTILINE)
    }
    targets = {int(match[1], 16) for line in lines.values() if (match := BRANCH.match(line))}
    blocks: dict[int, Block] = {}
    block, ended, falls_through = Block(), True, False
    for address, line in lines.items():
        if ended or address in targets:
            block.exits += [address] * falls_through
            block = blocks[address] = Block()
        branch = BRANCH.match(line)
        block.exits += [int(branch[1], 16)] if branch else []
        block.lines.append(re.sub(r"0x\w+$", "top", line) if branch or "adr" in line else line)
        falls_through = not re.match(r"(jmpq?|br?|retq?)(\s|$)", line)
        ended = bool(branch) or not falls_through
    return blocks


def count_products(lines: list[str], isa: str) -> int:
    if isa in ("neon", "avx2"):  # Only attention uses these. Elsewhere floats just apply scales.
        sizes = {r"fmla.*\.4s": 4, r"vfmadd.*ps.*ymm": 8}
    else:
        sizes = {r"sdot": 16, r"smmla": 32, r"(vpdpbusd|vpmaddubsw).*ymm": 32}
    return sum(size for line in lines for name, size in sizes.items() if re.search(name, line))


def shortest_cycle(blocks: dict[int, Block], start: int) -> list[int]:
    paths, seen = [(0, [start])], set()
    while paths:
        length, path = heapq.heappop(paths)
        for address in blocks[path[-1]].exits:
            if address == start:
                return path
            if address in blocks and address not in seen:
                seen.add(address)
                heapq.heappush(paths, (length + len(blocks[address].lines), [*path, address]))
    return []


def inner_loops(function: str, isa: str) -> list[list[str]]:
    """The shortest way round each loop that multiplies, and has no other such loop inside it."""
    blocks = basic_blocks(function)
    cycles = {
        address: shortest_cycle(blocks, address)
        for address, block in blocks.items()
        if count_products(block.lines, isa)
    }
    return [
        [line for address in cycle for line in blocks[address].lines]
        for cycle in cycles.values()
        if cycle and all(len(cycles.get(address, cycle)) >= len(cycle) for address in cycle)
    ]


def find_loop(loop: Loop, assembly: str) -> list[str]:
    candidates = [
        lines
        for function in re.split(r"\n\n(?=[0-9a-f]+ <)", assembly)
        if re.search(rf"\b({loop.function})(?!\w)", function.partition("\n")[0])
        for lines in inner_loops(function, loop.isa)
    ]
    if not candidates:
        sys.exit(f"{loop.source} has no loop that multiplies in {loop.function}")
    return (min if loop.one_row else max)(
        candidates, key=lambda lines: count_products(lines, loop.isa)
    )


def count_cycles(lines: list[str], name: str, llvm: str) -> float:
    """For one turn of the loop, once the pipeline is full."""
    command = [f"llvm-mca-{llvm}", f"-mtriple={CPUS[name].architecture}", f"-mcpu={name}"]
    totals = []
    for turns in (20, 60):
        report = run([*command, f"-iterations={turns}"], "\n".join(["top:", *lines]))
        totals.append(int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]))
    return (totals[1] - totals[0]) / 40


def describe(lines: list[str]) -> str:
    stack = r"\b[qds]\d+,.*\[sp|^(?=.*%[xy]mm).*(\(%rsp\)|-0x\w+\(%rbp\))"
    copy = r"mov\s+v\d+\.16b, v\d+\.16b|vmov\w+\s+%ymm\d+, %ymm\d+"
    spills, copies = (sum(bool(re.search(x, line)) for line in lines) for x in (stack, copy))
    return f"{len(lines)} instructions, {spills} vectors to or from the stack, {copies} copies"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ggml", type=Path, help="the ggml folder of llama.cpp's source")
    parser.add_argument("--only", default="", help="the rows whose titles start with this")
    parser.add_argument("--cpu", choices=CPUS, action="append")
    parser.add_argument("--compiler", choices=["gcc", "clang"], action="append")
    parser.add_argument("--llvm", default="19", help="the version of llvm-mca (19 or later)")
    parser.add_argument("--show", action="store_true", help="print each loop too")
    options = parser.parse_args()
    names, compilers = options.cpu or list(CPUS), options.compiler or ["gcc", "clang"]

    table: dict[str, list[str]] = {}
    for name in names:
        cpu = CPUS[name]
        loops = our_loops(cpu) + (ggml_loops(cpu, options.ggml.resolve()) if options.ggml else [])
        for loop in (loop for loop in loops if loop.title.startswith(options.only)):
            rates = []
            for compiler in compilers:
                code = disassemble(loop.source, loop.isa, cpu.architecture, compiler, options.llvm)
                lines = find_loop(loop, code)
                products = count_products(lines, loop.isa)
                rates.append(f"{products / count_cycles(lines, name, options.llvm):.1f}")
                print(
                    f"{loop.title}, {name}, {compiler}: {products} products, {describe(lines)}",
                    file=sys.stderr,
                )
                if options.show:
                    print(*lines, sep="\n", file=sys.stderr)
            table.setdefault(loop.title, []).append(" / ".join(rates))

    print(f"| Products per cycle, {' / '.join(compilers)} | {' | '.join(names)} |")
    print("|---|" + "--:|" * len(names))
    for title, cells in table.items():
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
