"""The disk cache. Most tests compile text, as Dynamo would only make them slow."""

import os
import resource
import signal
import stat
import time
from pathlib import Path

import pytest
import torch
from trace_mlir import _native

SOURCE = """
!t = tensor<?xf32>
trace.func @f(%x: !t {trace.requires_grad}, %w: !t {trace.requires_grad}) -> !t {
  %scale = trace.full_like %x, SCALE.0 : !t
  %sine = trace.sin %x : !t
  %scaled = trace.mul %sine, %scale : !t
  %y = trace.mul %scaled, %w : !t
  trace.return %y : !t
}
"""


@pytest.fixture
def folder():
    return Path(os.environ["TRACE_CACHE_DIR"])


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def step(scale=2, wanted=(0, 1), order=1, **options):
    """Compiles and checks both directions, and returns the hits and the misses."""
    before = _native.cache_counts()
    source = SOURCE.replace("SCALE", str(scale))
    graph = _native.CompiledGraph(source, _native.CompileOptions(**options), [], {}, None)
    inputs = [torch.randn(19, requires_grad=True) for _ in range(2)]
    found = []
    for y in (graph(*inputs)[0], inputs[0].sin() * scale * inputs[1]):
        values = [y]
        for left in reversed(range(order)):
            values += torch.autograd.grad(
                values[-1].sum(), [inputs[i] for i in wanted], create_graph=left > 0
            )
        found.append(values)
    torch.testing.assert_close(*found)
    return tuple(now - then for now, then in zip(_native.cache_counts(), before, strict=True))


def in_child(work):
    """Forks, which is far quicker than importing PyTorch again. Returns a way to get the status."""
    pid = os.fork()
    if pid == 0:
        status = 1
        try:
            torch.set_num_threads(1)
            status = 0 if work() else 2
        finally:
            os._exit(status)
    return lambda: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def forward_only(scale):
    """The engine cannot run in a forked child."""
    source = SOURCE.replace("SCALE", str(scale))
    x = torch.randn(19)
    (y,) = _native.CompiledGraph(source, _native.CompileOptions(), [], {}, None)(x, x)
    return torch.allclose(y, x.sin() * scale * x, atol=1e-5)


def test_both_directions_and_each_variant_are_kept():
    assert step() == (0, 2)
    assert step() == (2, 0)
    assert step(wanted=[1]) == (1, 1)
    assert step(wanted=[1]) == (2, 0)
    hits, misses = step(wanted=[0], order=2)
    assert step(wanted=[0], order=2) == (hits + misses, 0)


@pytest.mark.kernels
def test_torch_compile_finds_its_programs(device):
    def run():
        torch._dynamo.reset()
        x = torch.linspace(-2, 2, 40, device=device, requires_grad=True)
        torch.compile(lambda x: x.cos().softmax(0)[3], backend="trace")(x).backward()
        return x.grad, _native.cache_counts()

    (cold, (hits, misses)), (warm, counts) = run(), run()
    assert torch.equal(cold, warm)
    assert counts == (hits + 2, misses)


@pytest.mark.parametrize(
    "change", [{"scale": 3}, {"cpu": "x86-64"}, {"threads": 64}, {"passes": "trace-check-finite"}]
)
def test_what_changes_the_code_changes_the_key(change):
    step()
    assert step(**change) == (0, 2)


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[: len(own) // 2],
        lambda own, other: own[:-99] + bytes([own[-99] ^ 1]) + own[-98:],
        lambda own, other: other,
    ],
    ids=["empty", "truncated", "altered", "another program, CPU or build"],
)
def test_a_damaged_entry_is_replaced(folder, damage):
    step()
    contents = [path.read_bytes() for path in files(folder)]
    for path, own, other in zip(files(folder), contents, reversed(contents), strict=True):
        path.write_bytes(damage(own, other))
    assert step() == (0, 2)
    assert step() == (2, 0)


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: path.symlink_to(path)])
def test_an_entry_that_is_no_file_is_passed_over(folder, make):
    step()
    for path in files(folder):
        path.unlink()
        make(path)
    assert step() == (0, 2)


def test_it_is_private_and_trusts_nothing_else(folder):
    step()
    assert all(
        stat.S_IMODE(path.stat().st_mode) & 0o77 == 0 for path in [folder, *folder.rglob("*")]
    )
    for path in files(folder):
        path.chmod(0o666)
    assert step() == (0, 2)


def test_the_default_is_the_users_cache_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("TRACE_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "100% mine"))
    step()
    assert len(files(tmp_path / "100% mine" / "trace-mlir")) == 2


def test_a_folder_that_cannot_be_made_or_has_gone(folder):
    folder.write_text("a file")
    assert step() == step() == (0, 2)
    folder.unlink()
    assert step() == (0, 2)
    assert step() == (2, 0)


def test_a_read_only_folder_is_still_read(folder):
    def work():
        if os.geteuid() == 0:  # permissions do not bind root
            folder.mkdir()
            os.chown(folder, 65534, 65534)
            os.chdir(folder)
            os.environ["TRACE_CACHE_DIR"] = "."
            os.setuid(65534)
        own = Path(os.environ["TRACE_CACHE_DIR"])
        forward_only(2)
        for path in [*own.iterdir(), own]:
            path.chmod(0o500)
        hits = _native.cache_counts()[0]
        correct = forward_only(2) and forward_only(3)
        return correct and _native.cache_counts()[0] == hits + 1 and len(files(own)) == 1

    assert in_child(work)() == 0


@pytest.mark.parametrize("killed", [False, True], ids=["full disk", "killed writer"])
def test_a_write_that_stops_leaves_no_entry(folder, killed):
    def work():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (0 if killed else 100,) * 2)
        return forward_only(2)

    assert in_child(work)() == (-signal.SIGXFSZ if killed else 0)
    assert [path.name[:5] for path in files(folder)] == ["draft"] * killed
    assert step() == (0, 2)


def test_eight_processes_fill_it_at_once(folder):
    scales = range(2, 6)
    children = [in_child(lambda: all(map(forward_only, [*scales, *scales]))) for _ in range(8)]
    assert [wait() for wait in children] == [0] * 8
    assert len(files(folder)) == len(scales)
    assert [step(scale) for scale in scales] == [(1, 1)] * len(scales)


def test_the_files_used_longest_ago_make_room(folder, monkeypatch):
    monkeypatch.setenv("TRACE_CACHE_MIB", "1")
    step()
    used = files(folder)
    for path in used:
        os.utime(path, (0, 0))
    for digit in "0123456789ABCDEF":
        shelf = folder / f"programs-{digit}"
        shelf.mkdir(mode=0o700, exist_ok=True)
        (shelf / "old").write_bytes(bytes(2**20 // 16))
        os.utime(shelf / "old", (time.time() - 60,) * 2)
    assert step() == (2, 0)
    for scale in range(3, 9):
        step(scale)
    written = {path.parent for path in files(folder) if path.name != "old" and path not in used}
    assert all(path.exists() for path in used)
    assert written
    assert not any((shelf / "old").exists() for shelf in written)


def test_a_limit_of_zero_turns_it_off(folder, monkeypatch):
    monkeypatch.setenv("TRACE_CACHE_MIB", "0")
    assert step() == step() == (0, 2)
    assert not folder.exists()
    monkeypatch.setenv("TRACE_CACHE_MIB", "2G")
    with pytest.raises(ValueError, match="TRACE_CACHE_MIB must be a whole number"):
        step()
