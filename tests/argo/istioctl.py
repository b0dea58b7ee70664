"""Istio's own judgement of what meshlet wrote."""

import json
import os
import subprocess
from pathlib import Path
from typing import Iterable

from lab.network import require_namespace

from .history import MESHLET, Event

PROGRAM = os.environ.get("MESHLET_TEST_ISTIOCTL", "")


def validate(events: Iterable[Event], folder: Path) -> int:
    """Fails unless `istioctl validate` accepts all of meshlet's writes. Returns how many differ."""
    require_namespace()
    written = {json.dumps({"apiVersion": "networking.istio.io/v1", "kind": event.kind,
                           **event.item}, sort_keys=True)
               for event in events if event.writer == MESHLET and event.item}
    if written:
        path = folder / "written.yaml"
        path.write_text("\n---\n".join(sorted(written)))
        done = subprocess.run([PROGRAM, "validate", "--filename", path], text=True, timeout=120,
                              capture_output=True, env={"HOME": str(folder)})
        assert done.returncode == 0, f"istioctl refuses:\n{done.stdout}{done.stderr}"
    return len(written)
