"""The benchmark. docs/performance.md describes what each part measures."""

import sys
from pathlib import Path

# For the builders of objects that the end-to-end tests share.
sys.path.append(str(Path(__file__).parents[1] / "e2e"))
