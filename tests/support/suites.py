"""Suites on a world's trunk, and two kinds of runner: the real one, and one that a test plays by hand."""

import functools
import json
from contextlib import closing, contextmanager
from dataclasses import replace

import httpx
from pydantic import TypeAdapter

from stackland.core.suites import protocol
from stackland.core.suites.protocol import Collected, Discovered, Outcome, Task
from stackland.core.suites.runs import RunState
from stackland.settings import RunnerSettings
from stackland.store.jobs import jobs
from stackland.store.suites import shards, suite_runs
from stackland_workers.jobs import queues
from stackland_workers.runner.runner import Runner
from tests.support.bot import wait_until
from tests.support.world import CONFIG

TOKEN = "a-token-for-runners-only"
PASSING = "def test_it():\n    pass\n"
_adapter = functools.cache(TypeAdapter)


def configure(world, files=(), top="", **suites):
    """Each suite is a dict of its keys. The trunk's own runs are left to the test."""
    config = {"suites": {name: {"tests": ["tests"], **keys} for name, keys in suites.items()}}
    text = top + "suites: " + json.dumps(config["suites"]) + "\n"
    sha = world.push_to_main({CONFIG: text, **dict(files)})
    world.settle()
    return sha


def check_of(world, sha, suite="unit"):
    found = world.api("admin").get(f"commits/{sha}/check-runs")["check_runs"]
    return next((run for run in found if run["name"] == f"stackland / {suite}"), None)


def finish_runs(world):
    """Waits for real runners. The summary then has its time to catch up."""

    def done():
        world.settle()
        with world.runtime.database.read() as tx:
            running = [run for run in suite_runs.live(tx) if run.state is not RunState.HELD]
            return not running and not shards.live(tx) and not jobs.busy(tx)

    wait_until(done, "the suites", seconds=150)
    world.advance(seconds=20)


@contextmanager
def real_runner(world, name="box", **options):
    settings = RunnerSettings(
        broker_url=world.runtime.settings.broker_url,
        service_url=world.sandbox.info["service_url"],
        runner_token=TOKEN,
        runner_name=name,
        runner_dir=world.folder / f"runner-{name}",
        **{"runner_cpu_slots": 2, "allow_unisolated": True, **options},
    )
    with closing(queues.make_celery(settings)) as celery, Runner(settings, celery) as runner:
        yield runner


class Puppet:
    """Speaks the runner's protocol to the real service, for what real tests cannot do on cue."""

    def __init__(self, world, name="box", gpus=0, cpu_slots=1, token=TOKEN, **said):
        self.world = world
        self.http = world.closing(
            httpx.Client(
                base_url=world.sandbox.info["service_url"] + protocol.PREFIX,
                headers={"Authorization": f"Bearer {token}"},
                trust_env=False,
                verify=False,
            )
        )
        devices = tuple(protocol.Gpu(i, f"GPU-{i}", "H100", 81559) for i in range(gpus))
        said = {"isolated": True, "environments": {"": "env-1"}, **said}
        self.said = protocol.Heartbeat(name, f"{name}-boot", True, cpu_slots, devices, **said)
        self.beat()

    def post(self, path, body):
        return self.http.post(path, content=_adapter(type(body)).dump_json(body))

    def call(self, path, body, answer):
        response = self.post(path, body)
        assert response.status_code == 200, response.text
        return _adapter(answer).validate_json(response.content)

    def beat(self, **changes):
        instructions = self.call("/heartbeat", replace(self.said, **changes), protocol.Instructions)
        self.said = replace(self.said, **{**changes, "first": False})
        return instructions

    def claim_all(self):
        self.world.settle()
        claim = protocol.Claim(self.said.name, self.said.boot)
        answers = [self.post(f"/shards/{shard}/claim", claim) for shard in self.beat().start]
        read = _adapter(protocol.Assignment).validate_json
        claimed = [PuppetShard(self, read(answer.content)) for answer in answers if answer.is_success]
        return claimed if claimed or not answers else self.claim_all()

    def claim(self):
        (only,) = self.claim_all()
        return only

    def work(self, script=lambda shard, test: None, files=None):
        """Plays every shard that it is given, until there is none. Returns them."""
        played = []
        while claimed := self.claim_all():
            for shard in claimed:
                shard.play(script, files)
            played += claimed
        self.world.advance(seconds=20)
        self.beat()
        return played


class PuppetShard:
    FILES = (("tests/test_a.py", ("test_one", "test_two")),)

    def __init__(self, runner, assignment):
        self.runner, self.assignment = runner, assignment
        self.piece, self.ran = None, []

    def report(self, *findings, **fields):
        said = self.runner.said
        fields = {"piece": self.piece and self.piece.id, "environment": said.environments[""], **fields}
        report = protocol.Report(said.boot, findings=findings, **fields)
        answer = self.runner.call(f"/shards/{self.assignment.shard}/report", report, protocol.Answer)
        if report.wants_piece:
            self.piece = answer.piece
        return answer

    def step(self, script=lambda shard, test: None, files=None):
        """Does the piece that it holds, and asks for the next. `script` gives a test's error, if any."""
        files, findings = dict(self.FILES) if files is None else files, []
        if self.piece and self.piece.task is Task.DISCOVER:
            findings = [Discovered(tuple(files))]
        elif self.piece and self.piece.task is Task.COLLECT:
            findings = [Collected(f, tuple(f"{f}::{name}" for name in files[f])) for f in self.piece.files]
        elif self.piece:
            for test in self.piece.tests:
                error = script(self, test.rpartition("::")[2])
                outcome = error if isinstance(error, Outcome) else Outcome.FAILED if error else Outcome.PASSED
                findings.append(protocol.TestResult(test, outcome, 1, error or ""))
                self.ran.append(test)
        return self.report(*findings, wants_piece=True)

    def play(self, script=lambda shard, test: None, files=None):
        while self.step(script, files).piece:
            pass
        self.report(ended=True)
