"""What a runner's shards may use together, and which one gives way when they use more.

That shard may have kept to its own limits, so the fault is the runner's, and its tests run again.
"""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from stackland.core.suites.protocol import Fault
from stackland_workers.runner.execution.limits import capacity

MB = 2**20


class Tenant(Protocol):
    """A shard, as the budget sees it."""

    fault: Fault | None
    resident: int  # never less than `measure_memory`
    processes: int

    def measure_memory(self) -> int: ...
    def measure_growth(self) -> int: ...
    def end(self, fault: Fault) -> None: ...


class _Reserve:
    """The last part of a resource, which shards must leave to others."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._lowered: int | None = None

    def size(self, room: capacity.Room) -> int:
        return min(self._most, room.total // 10)

    def is_breached(self, room: capacity.Room) -> bool:
        if room.free >= self.size(room):
            self._lowered = None
        return room.free < (self.size(room) if self._lowered is None else self._lowered)

    def lower(self, room: capacity.Room) -> None:
        """What an ended shard held comes back slowly. Meanwhile the others go on, unless it gets worse."""
        if room.free < self.size(room):
            self._lowered = room.free * 3 // 4


class Budget:
    def __init__(self, memory_mb: int | None = None, processes: int | None = None) -> None:
        self._memory_mb = memory_mb or capacity.memory().total * 9 // 10 // MB
        self._processes = processes or capacity.processes() * 3 // 4
        self._tenants: set[Tenant] = set()
        self._survivors: set[Tenant] = set()
        self._sampling = threading.Lock()
        self._disk_lock = threading.Lock()  # apart, since measuring files can take seconds
        self._memory = _Reserve(1024 * MB)
        self._space = _Reserve(2048 * MB)
        self._inodes = _Reserve(100_000)

    def join(self, tenant: Tenant) -> None:
        self._tenants.add(tenant)

    def leave(self, tenant: Tenant, folder: Path) -> None:
        if tenant.fault:
            volume = capacity.volume(folder)
            self._space.lower(volume.space)
            self._inodes.lower(volume.inodes)
            self._memory.lower(capacity.memory())
        self._tenants.discard(tenant)
        self._survivors.discard(tenant)

    @property
    def is_crowded(self) -> bool:
        """Until those that a shard gave way to have ended, or it would come back and end one of them."""
        return not self._tenants.isdisjoint(tuple(self._survivors))

    def spare_space(self, folder: Path) -> int:
        """How much can be written to its volume before the reserve is reached."""
        volume = capacity.volume(folder)
        if volume.inodes.free < self._inodes.size(volume.inodes):
            return 0
        return max(0, volume.space.free - self._space.size(volume.space))

    def enforce_memory_and_processes(self) -> None:
        if self._sampling.acquire(blocking=False):  # or else a neighbour's thread is doing it
            try:
                self._enforce_processes()
                self._enforce_memory()
            finally:
                self._sampling.release()

    def enforce_disk(self, folder: Path) -> None:
        with self._disk_lock:
            volume = capacity.volume(folder)
            if self._space.is_breached(volume.space) or self._inodes.is_breached(volume.inodes):
                problem = f"the runner's disk is nearly full, with {volume.space.free // MB} MB free"
                self._end_largest(lambda tenant: tenant.measure_growth(), problem)

    def _enforce_processes(self) -> None:
        if sum(tenant.processes for tenant in self._running()) > self._processes:
            problem = f"the runner's shards together used over {self._processes} processes and threads"
            self._end_largest(lambda tenant: tenant.processes, problem)

    def _enforce_memory(self) -> None:
        room, allowed = capacity.memory(), self._memory_mb * MB
        is_short = self._memory.is_breached(room)
        at_most = min(sum(tenant.resident for tenant in self._running()), room.total - room.free)
        if at_most <= allowed and not is_short:
            return
        sizes = {tenant: tenant.measure_memory() for tenant in self._running()}
        reserve = self._memory.size(room)
        if sum(sizes.values()) > allowed:
            problem = f"the runner's shards together used over {self._memory_mb} MB of memory"
        # A small shard is spared at first: another runner's may be the cause, and that runner will act.
        elif is_short and (max(sizes.values(), default=0) > reserve or room.free < reserve // 2):
            problem = "the runner's machine is nearly out of memory"
        else:
            return
        self._end_largest(lambda tenant: sizes.get(tenant, tenant.resident), problem)

    def _running(self) -> list[Tenant]:
        return [tenant for tenant in tuple(self._tenants) if tenant.fault is None]

    def _end_largest(self, size: Callable[[Tenant], int], problem: str) -> None:
        """One that was ended stays the largest until it leaves, so its neighbours do not follow it."""
        if largest := max(tuple(self._tenants), key=size, default=None):
            self._survivors.update(tuple(self._tenants))
            largest.end(Fault("runner", f"{problem}, and this shard had taken the most"))
