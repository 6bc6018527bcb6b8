"""NVIDIA's container toolkit mounts over parts of /proc, and the kernel then refuses a new one."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import require_program

RUNNER = """
import os, sys, tempfile
from pathlib import Path
from stackland.core.config.suites import Suite
from stackland_workers.runner.execution import Execution, Limits, Place, probe_isolation

assert (isolation := probe_isolation()).works, isolation.problem

def execution(**suite):
    folders = [Path(tempfile.mkdtemp(dir=sys.argv[1])) for _ in range(3)]
    place = Place(*folders, (), 29400, 1, (), (), Limits(4096, 64, 8), True)
    return Execution(Suite.from_keys("unit", **suite), place, say)

def say(text):
    return sys.stdout.write(text)

with execution(env=(("OWN", "canary"),)) as neighbour:
    neighbour.start()
    with execution(setup=sys.argv[2], env=(("RUNNER", str(os.getpid())),)) as shard:
        shard.start()
"""
LOOKS = """
grep -c MemTotal /proc/meminfo /proc/self/status
! grep -qs 'cana[r]y' /proc/[0-9]*/environ || echo seen: an environment
! ls /proc/$RUNNER/root/ || echo seen: its files
! kill -0 $RUNNER || echo seen: its process
[ ! -w /proc/$RUNNER/oom_score_adj ] || echo seen: its settings
[ -w /proc/self/task/$$/comm ] && echo own proc || echo shared proc
"""


@pytest.mark.parametrize(
    ("spare", "kind"),
    [("", "shared proc"), ("mount -t proc proc spare", "own proc")],
    ids=["bare", "compose"],
)
def test_shards_start_and_see_nothing_of_the_runner(bubblewrap, tmp_path, spare, kind):
    (tmp_path / "spare").mkdir()
    container = [require_program("unshare"), "--map-root-user", "--mount", "--pid", "--kill-child"]
    far_pid = "seq 50 | xargs -n 1 true"  # so that no process in a shard has the runner's number
    toolkit = f'{spare}\nmount -t tmpfs tmpfs /proc/driver\n{far_pid}\n"$@"\nexit'
    runner = [sys.executable, "-c", RUNNER, tmp_path, LOOKS]

    done = subprocess.run(
        [*container, "--mount-proc", "sh", "-ec", toolkit, "sh", *runner],
        cwd=tmp_path,
        env={"PATH": f"{Path(require_program('bwrap')).parent}:/usr/bin:/bin", "TOKEN": "canary"},
        capture_output=True,
        text=True,
    )

    lines = done.stdout.splitlines()
    assert done.returncode == 0, done.stderr
    assert {"/proc/meminfo:1", kind} <= set(lines)
    assert [line for line in lines if line.startswith("seen")] == []
