"""One shard's processes: its isolation, its set-up command and its driver.

`docs/reference/isolation.md` describes what a suite sees. The code in `inside` runs next to the tests, so
nothing that it says is trusted; everything else here runs in the runner.
"""

from stackland_workers.runner.execution.execution import Execution
from stackland_workers.runner.execution.interpreter import resolve_python
from stackland_workers.runner.execution.limits.budget import Budget
from stackland_workers.runner.execution.place import Device, ExecutionFault, Limits, Place, Stopped
from stackland_workers.runner.execution.probe import Isolation, probe_isolation

__all__ = [
    "Budget",
    "Device",
    "Execution",
    "ExecutionFault",
    "Isolation",
    "Limits",
    "Place",
    "Stopped",
    "probe_isolation",
    "resolve_python",
]
