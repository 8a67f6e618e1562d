"""Plants faults in copies of the compiler, and checks that the random programs catch each one."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
LIBRARY = "lib/libTraceCompiler.so"
#: What is wrong, the source, a text in it, and what replaces that.
FAULTS = [
    (
        "a derivative gives each tie the whole gradient",
        "lib/Transforms/Derivatives.cpp",
        "select(grad * 0.5, grad)",
        "select(grad, grad)",
    ),
    (
        "a derivative's constant has six digits",
        "lib/Transforms/Derivatives.cpp",
        "return -0.5 * grad",
        "return -0.500001 * grad",
    ),
    (
        "the fuser forgets a slice's step",
        "lib/Transforms/Fuse/Group.cpp",
        "{int64_t(slice.getStep())}",
        "{1}",
    ),
    (
        "a sum takes in the lanes past the end of a row",
        "lib/Conversion/LoopEmitter.cpp",
        "mask ? mask : inside",
        "inside",
    ),
    (
        "a loop's tail of one element is skipped",
        "lib/Conversion/LoopEmitter.cpp",
        "number(0).isBelow(rest)",
        "number(1).isBelow(rest)",
    ),
]


def build_with(source, right, wrong, folder):
    """Repeats the build's own commands for one object file and the library."""
    text = (ROOT / source).read_text()
    assert text.count(right) == 1, f"{source} must have `{right}` once"
    faulty = folder / "Faulty.cpp"
    faulty.write_text(text.replace(right, wrong))
    listing = ["ninja", "-C", ROOT / "build", "-t", "commands", LIBRARY]
    commands = subprocess.check_output(listing, text=True).splitlines()
    compile = next(line for line in commands if line.endswith(source))
    object_file = re.search(r" -o (\S+)", compile)[1]
    compile = compile.replace(str(ROOT / source), f"{faulty} -I{(ROOT / source).parent}")
    link = re.sub(r"-\S*-dependency-file\S*", "", commands[-1])
    link = link.replace(LIBRARY, str(folder / Path(LIBRARY).name))
    for command in (compile, link):
        moved = command.replace(object_file, f"{folder}/Faulty.o")
        subprocess.run(moved, shell=True, check=True, cwd=ROOT / "build")


def main():
    missed = 0
    for name, *edit in FAULTS:
        with tempfile.TemporaryDirectory() as folder:
            build_with(*edit, Path(folder))
            environment = {**os.environ, "LD_LIBRARY_PATH": folder}
            fuzz = [sys.executable, "-m", "fuzzing", "--stop", "--jobs", "1", "--no-shrink"]
            output = subprocess.run(fuzz, env=environment, stdout=subprocess.PIPE, text=True).stdout
        report = re.search(r"^Program .*", output, re.MULTILINE)
        print(f"{name}\n  {report[0] if report else 'It was missed.'}", flush=True)
        missed += not report
    return missed


if __name__ == "__main__":
    sys.exit(main())
