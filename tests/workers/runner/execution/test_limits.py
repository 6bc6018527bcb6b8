"""Limits on a shard's disk, processes and memory, alone and beside others. Every workload is bounded."""

import os
import resource
from dataclasses import replace

import pytest

from stackland_workers.runner.execution import Budget, ExecutionFault
from stackland_workers.runner.execution.limits import capacity

MB = 2**20
NEIGHBOUR = {"test_a.py": "def test_it(): open('small', 'w').write('x')"}

FILLS = """
    import os, tempfile, time

    def test_it():
        folder = os.path.expandvars({folder!r})
        files = [tempfile.NamedTemporaryFile(dir=folder, buffering=0) for _ in range(3)]
        for file in files:
            file.write(bytes(3 * 2**20))
            if {deleted}:
                os.unlink(file.name)
        time.sleep(30)
"""
DISK = "files took over 8 MB of disk"


@pytest.mark.parametrize(
    ("folder", "deleted"),
    [(".", False), ("$HOME", False), ("$STACKLAND_CACHE", False), ("/tmp", False), ("/tmp", True)],
)
def test_a_shard_ends_when_its_files_pass_the_disk_limit(shard, folder, deleted):
    shard.start({"test_a.py": FILLS.format(folder=folder, deleted=deleted)}, limits={"disk_mb": 8})

    with pytest.raises(ExecutionFault, match=DISK) as raised:
        shard.run("test_a.py::test_it")

    assert raised.value.fault.cause == "limit"


@pytest.mark.parametrize(
    "setup", ["head -c 30000000 /dev/zero > big", "seq 3000 | xargs touch; sleep 30"], ids=["big", "many"]
)
def test_a_set_up_has_the_disk_limit_too(either_shard, setup):
    with pytest.raises(ExecutionFault, match=DISK):
        either_shard.start({}, setup=setup, limits={"disk_mb": 8})

    if either_shard.isolated:
        assert sum(path.stat().st_size for path in either_shard.checkout.iterdir()) <= 9 * MB


def test_a_write_that_the_kernel_refuses_is_put_down_to_the_limit(shard):
    test = "def test_it():\n    with open('big', 'wb') as file: file.write(bytes(30 * 2**20))"
    shard.start({"test_a.py": test}, limits={"disk_mb": 8})

    with pytest.raises(ExecutionFault, match=DISK):
        shard.run("test_a.py::test_it")


def test_the_shard_that_fills_the_volume_ends_and_its_neighbour_goes_on(shard, monkeypatch):
    def small_volume(_):
        used = sum(path.stat().st_size for path in shard.checkout.glob("part-*"))
        return capacity.Volume(capacity.Room(100 * MB, 20 * MB - used), capacity.Room(0, 0))

    monkeypatch.setattr(capacity, "volume", small_volume)
    budget, neighbour = Budget(), shard.another()
    (neighbour.cache / "larger-but-old").write_bytes(bytes(30 * MB))
    neighbour.start(NEIGHBOUR, budget=budget)

    with pytest.raises(ExecutionFault, match="disk is nearly full") as raised:
        shard.start({}, setup="head -c 18000000 /dev/zero | split -b 1m - part-; sleep 30", budget=budget)
    shard.execution.__exit__(None)

    assert raised.value.fault.cause == "runner"
    neighbour.assert_passes(1)


def test_a_test_that_meets_a_disk_filled_by_another_is_not_blamed(shard, monkeypatch):
    budget, neighbour = Budget(), shard.another()
    shard.start({}, setup="head -c 3000000 /dev/zero > junk", budget=budget)
    neighbour.start({"test_a.py": "def test_it(): open('/dev/full', 'wb', 0).write(b'x')"}, budget=budget)
    full = capacity.Volume(capacity.Room(100 * MB, 0), capacity.Room(0, 0))
    monkeypatch.setattr(capacity, "volume", lambda _: full)

    with pytest.raises(ExecutionFault, match="disk is nearly full") as raised:
        neighbour.run("test_a.py::test_it")
    with pytest.raises(ExecutionFault, match="had taken the most"):
        shard.run("test_a.py::test_it")

    assert raised.value.fault.cause == "runner"


def test_a_shard_that_passes_a_limit_after_its_last_test_does_not_end_well(shard):
    shard.start(NEIGHBOUR, limits={"disk_mb": 8})
    shard.assert_passes(1)
    (shard.checkout / "junk").write_bytes(bytes(9 * MB))
    shard.wait_until(lambda: not shard.execution._launcher._tree.processes())

    with pytest.raises(ExecutionFault, match=DISK):
        shard.close()

    assert shard.ends == []


CROWDS = """
    import os, subprocess, threading, time

    def test_processes():
        children = [subprocess.Popen(["sleep", "30"]) for _ in range(40)]
        time.sleep(30)

    def test_threads():
        for _ in range(40):
            threading.Thread(target=time.sleep, args=(30,), daemon=True).start()
        time.sleep(30)

    def test_children_that_nobody_waits_for():
        for _ in range(40):
            os.posix_spawn("/bin/true", ["true"], {})
        time.sleep(30)

    def test_last(): ...
"""


def test_too_many_processes_or_threads_kill_the_test_and_not_the_shard(either_shard):
    either_shard.start({"test_a.py": CROWDS}, limits={"processes": 24})

    assert [(result.outcome, result.error) for result in either_shard.run_all().values()] == [
        *[("crashed", "killed for using over 24 processes and threads")] * 3,
        ("passed", ""),
    ]


def test_the_kernel_holds_bounds_that_a_shard_cannot_raise(shard):
    shard.start({}, setup="cat /proc/self/limits /proc/self/oom_score_adj", limits={"processes": 24})

    assert ["Max", "processes", "48", "48", "processes"] in [line.split() for line in shard.lines]
    assert "900" in shard.lines
    assert resource.getrlimit(resource.RLIMIT_NPROC)[0] != 48


HOARDS = """
    import mmap, os, time

    def fill(fd):
        for _ in range(160):
            os.write(fd, bytes(2**20))

    def test_in_shared_memory():
        fill(os.open("/dev/shm/hoard", os.O_CREAT | os.O_WRONLY))
        time.sleep(30)

    def test_in_a_file_with_no_name():
        fill(os.memfd_create("hoard"))
        time.sleep(30)

    def test_mapped_pages_count_once():
        os.ftruncate(fd := os.open("/dev/shm/mapped", os.O_CREAT | os.O_RDWR), 70 * 2**20)
        with mmap.mmap(fd, 0) as pages:
            for _ in range(70):
                pages.write(bytes(2**20))
            time.sleep(0.6)
"""


def test_files_in_memory_count_as_memory(shard):
    shard.start({"test_a.py": HOARDS}, limits={"memory_mb": 150, "shm_mb": 200})

    assert [result.error for result in shard.run_all().values()] == [
        *["killed for using over 150 MB of memory"] * 2,
        "",
    ]


def holder(megabytes, seconds):
    test = f"import time\ndef test_it():\n    globals()['x'] = b'x' * {megabytes * MB}; time.sleep({seconds})"
    return {"test_a.py": test + "\ndef test_later(): assert x"}


def test_shards_together_stay_within_the_budget_and_the_largest_gives_way(shard):
    budget, neighbour = Budget(memory_mb=300), shard.another()
    neighbour.start(holder(60, 0), budget=budget)
    assert neighbour.run("test_a.py::test_it")["test_it"].outcome == "passed"
    shard.start(holder(200, 30), budget=budget)

    with pytest.raises(ExecutionFault, match="together used over 300 MB of memory") as raised:
        shard.run("test_a.py::test_it")

    assert raised.value.fault.cause == "runner"  # it kept to its own limit, so no test is blamed
    assert neighbour.run("test_a.py::test_later")["test_later"].outcome == "passed"
    shard.execution.__exit__(None, None, None)
    assert budget.is_crowded
    neighbour.close()
    assert not budget.is_crowded


def test_shards_together_leave_the_machine_some_processes(shard):
    with pytest.raises(ExecutionFault, match="together used over 20 processes and threads"):
        shard.start({}, setup="for _ in $(seq 30); do sleep 30 & done; wait", budget=Budget(processes=20))


def test_a_shard_gives_way_when_others_have_taken_the_machines_memory(shard, monkeypatch):
    shard.start(holder(1, 30))
    nearly_gone = replace(capacity.memory(), free=os.sysconf("SC_PAGE_SIZE"))
    monkeypatch.setattr(capacity, "memory", lambda: nearly_gone)

    with pytest.raises(ExecutionFault, match="nearly out of memory") as raised:
        shard.run("test_a.py::test_it")

    assert raised.value.fault.cause == "runner"
