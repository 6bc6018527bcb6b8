import pytest

from stackland_workers.runner.execution.limits import capacity
from stackland_workers.runner.execution.limits.capacity import Room

MB = 2**20
V2 = "0::/system.slice/runner.service"
V1 = "4:memory:/docker/abc\n3:cpu,pids:/docker/abc\n0::/"


def machine(root, membership, files):
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        path = root / (name if name.startswith("proc") else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    return root


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            V2,
            {
                "system.slice/runner.service/memory.max": "max",
                "system.slice/runner.service/pids.max": 300,
                "system.slice/memory.max": 100 * MB,
                "system.slice/memory.current": 90 * MB,
                "system.slice/memory.stat": f"shmem {MB}\ninactive_file {20 * MB}\nactive_file {10 * MB}",
            },
        ),
        (
            V1,  # a container sees its own group at the top
            {
                "cpu,pids/pids.max": 300,
                "memory/memory.limit_in_bytes": 100 * MB,
                "memory/memory.usage_in_bytes": 90 * MB,
                "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {30 * MB}",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_the_tightest_cgroup_is_the_machine_and_its_page_cache_is_free(tmp_path, membership, files):
    root = machine(tmp_path, membership, files)

    assert (capacity.memory(root), capacity.processes(root)) == (Room(100 * MB, 40 * MB), 300)


def test_without_a_cgroup_limit_the_machine_counts(tmp_path):
    files = {"memory/memory.limit_in_bytes": 2**63 - 4096, "proc/sys/kernel/pid_max": 500}
    root = machine(tmp_path, V1, files)

    assert capacity.memory(root).total == capacity.memory(tmp_path / "no-cgroups").total < 2**62
    assert capacity.processes(root) == 500
