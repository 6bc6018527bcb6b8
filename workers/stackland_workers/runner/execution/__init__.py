"""One shard's processes: its isolation, its set-up command and pytest.

`docs/isolation.md` describes what a suite sees. The code in `inside` runs next to the tests, so
nothing that it says is trusted; everything else here runs in the runner.
"""

from stackland_workers.runner.execution.execution import Cell
from stackland_workers.runner.execution.interpreter import resolve_python
from stackland_workers.runner.execution.limits.budget import Budget
from stackland_workers.runner.execution.place import CellFault, Device, Limits, Place, Stopped
from stackland_workers.runner.execution.probe import Isolation, probe_isolation

__all__ = [
    "Budget",
    "Cell",
    "CellFault",
    "Device",
    "Isolation",
    "Limits",
    "Place",
    "Stopped",
    "probe_isolation",
    "resolve_python",
]
