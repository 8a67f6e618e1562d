"""make_seeds.py FOLDER: writes a folder of seeds for each fuzzer, from the repository's files."""

import re
import struct
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TEXTS = [
    path.read_text()
    for path in sorted([*ROOT.glob("test/lit/*/*.mlir"), *ROOT.glob("examples/*.mlir")])
]


def syntax():
    """Each trace alone, after its aliases."""
    for part in (part for text in TEXTS for part in text.split("// -----")):
        code = re.sub(r"(?m)^\s*//.*\n", "", part)
        aliases = re.findall(r"(?m)^([!#]\w+) = (.*)\n", code)
        for trace in re.findall(r"(?ms)^trace\.func .*?(?=^trace\.func |^[!#]\w+ = |\Z)", code):
            used = [f"{name} = {value}\n" for name, value in aliases if name in trace]
            yield "".join([*used, trace]).encode()


def sizes():
    return {listed.encode() for text in TEXTS for listed in re.findall(r"sizes<(\[.*?\])>", text)}


def saved():
    yield bytes([5, 0, 0, 0, 0, 1, 1, 0])  # one empty program, which is far quicker to try
    header = 20
    for path in ROOT.glob("test/python/saved/*.trace"):
        yield from (path.read_bytes(), path.read_bytes()[header:])


def tensors():
    texts = {found for text in TEXTS for found in re.findall(r"--input '(.*?)'", text)}
    for code, (name, width) in enumerate([("|b1", 1), ("<i2", 2), ("<u8", 8), ("<f4", 4)] * 3):
        header = f"{{'descr': '{name}', 'fortran_order': {code > 5}, 'shape': (2, 1), }}".encode()
        length = struct.pack("<H", len(header))
        yield bytes([code]) + b"\x93NUMPY\1\0" + length + header + bytes(2 * width)
        yield from (bytes([code]) + text.encode() for text in sorted(texts))


for kind in (syntax, sizes, saved, tensors):
    folder = Path(sys.argv[1], kind.__name__)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(sorted(kind())):
        (folder / f"seed-{number}").write_bytes(seed)
