"""Fixtures that choose where a test runs. Each gives a `harness.Platform`."""

import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import BUILD, NEWER_HIP, PROGRAMS, Platform  # noqa: E402

pytest_plugins = ["applications", "machines"]


def pytest_configure():
    # A shell ignores these in a background job, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    if not PROGRAMS.is_dir():
        raise pytest.UsageError(f"{BUILD} was not built with -Dtests=true; set BUILD_DIR")


def platform(name, folder):
    chosen = Platform(name, folder)
    if reason := chosen.why_missing():
        pytest.skip(reason)
    return chosen


@pytest.fixture(params=["cuda", "hip", *NEWER_HIP])
def gpu(request, tmp_path):
    """Every platform: the simulated CUDA driver, the system's HIP and the newer ones."""
    return platform(request.param, tmp_path)


@pytest.fixture
def any_gpu(tmp_path):
    """The quickest platform, for behaviour that does not depend on the vendor."""
    return platform("hip" if Platform("cuda", tmp_path).why_missing() else "cuda", tmp_path)


@pytest.fixture
def cuda(tmp_path):
    return platform("cuda", tmp_path)


@pytest.fixture(params=["hip", *NEWER_HIP])
def hip(request, tmp_path):
    return platform(request.param, tmp_path)


@pytest.fixture(params=NEWER_HIP)
def hip6(request, tmp_path):
    """HIP 6 and later."""
    return platform(request.param, tmp_path)
