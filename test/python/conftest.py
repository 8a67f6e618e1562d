import guard_pages
import pytest
import torch
import trace_mlir.backend  # noqa: F401 - otherwise Dynamo is patched only on first use


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="the device that the tests' tensors are on")
    parser.addoption("--huge", action="store_true", help="also test tensors of 2**31 elements")
    parser.addoption("--shapes", type=int, default=20, help="how many shapes to try on a GPU")
    parser.addoption("--all-operators", action="store_true", help="not only a sample of OpInfo")
    parser.addoption("--all-modes", action="store_true", help="train each model in every mode")
    parser.addoption("--long", action="store_true", help="watch memory over long runs")
    parser.addoption(
        "--guard-pages",
        choices=guard_pages.SIDES,
        help="fault on an access past that side of a tensor",
    )


def pytest_configure(config):
    if side := config.getoption("--guard-pages"):
        guard_pages.install(side)
    config.addinivalue_line("markers", "kernels: checks generated code, so it runs on each target")
    config.addinivalue_line("markers", "tools: needs a build with MLIR, so the GPU bundle skips it")


@pytest.fixture
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(autouse=True)
def _fresh_and_strict(monkeypatch, tmp_path):
    monkeypatch.setenv("TRACE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TRACE_STRICT", "1")
    torch._dynamo.reset()
    torch.manual_seed(0)


@pytest.fixture
def lenient(monkeypatch):
    """Lets a graph run through PyTorch, as it does by default."""
    monkeypatch.delenv("TRACE_STRICT")
