"""What every test shares: no downloads, one thread, no window, and a browser for those that ask."""

import os
import shutil
import signal
from functools import partial
from pathlib import Path

import pytest

# Set before any test imports torch or matplotlib, and inherited by the processes that tests start.
os.environ["TRANSFORMER_SCRATCH_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
os.environ["MPLBACKEND"] = "agg"
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore Ctrl-C

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
QUIET = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync""".split()


def pytest_addoption(parser):
    docs = Path(__file__).resolve().parent.parent / "docs"
    parser.addoption("--site", type=Path, default=docs, help="the built site (default: docs/)")


@pytest.fixture(autouse=True)
def marked_tests_may_download(request):
    """Only a test that is marked `downloads` may fetch published weights."""
    with pytest.MonkeyPatch.context() as patch:
        if request.node.get_closest_marker("downloads"):
            patch.delenv("TRANSFORMER_SCRATCH_OFFLINE")
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("browser")


@pytest.fixture
def few_resamples(monkeypatch):
    """BLEU's intervals take much of a tiny run's time. Tests that ignore them can do with less."""
    from transformer_scratch.translator import evaluation

    monkeypatch.setattr(evaluation, "bleu_interval", partial(evaluation.bleu_interval, samples=10))


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium from the PATH."""
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        pytest.skip("THE SITE AND ITS EXPLORERS ARE UNTESTED: put Chromium on the PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)
