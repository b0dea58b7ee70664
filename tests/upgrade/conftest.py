"""Tests of upgrading from each release. `.ci/run upgrade` builds the releases and runs them."""

import sys

import pytest

from e2e.conftest import *  # noqa: F401,F403
from lab import SOURCE
from upgrade.version import Version, releases

# The helpers of the end-to-end tests import each other by their bare names.
sys.path.append(str(SOURCE / "tests" / "e2e"))


@pytest.fixture(params=releases())
def old(request):
    return Version.released(request.param)


@pytest.fixture
def new():
    return Version.current()
