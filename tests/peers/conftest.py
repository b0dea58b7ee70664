"""Tests beside the real consul-k8s, and against what was recorded of it."""

import sys

import pytest

from e2e.conftest import *  # noqa: F401,F403
from lab import SOURCE
from peers.injector import BINARY, MISSING

# The helpers of the end-to-end tests import each other by their bare names.
sys.path.append(str(SOURCE / "tests" / "e2e"))


@pytest.fixture
def consul_k8s():
    if not BINARY:
        pytest.skip(MISSING)
