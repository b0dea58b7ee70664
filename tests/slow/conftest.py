"""Tests that wait out a long deadline, or need many servers. `.ci/run slow` runs them."""

import sys

from e2e.conftest import *  # noqa: F401,F403
from lab import SOURCE

# The helpers of the end-to-end tests import each other by their bare names.
sys.path.append(str(SOURCE / "tests" / "e2e"))
