"""A webhook alone cannot make a fork's code the repository's own."""

import copy

from tests.support.suites import Puppet, configure


def test_a_forks_code_does_not_run_because_a_webhook_denies_the_fork(world):
    runner = Puppet(world)
    configure(world, unit={})
    runner.work()
    world.sandbox.webhooks.drop("pull_request", times=1)
    world.open_pull({"a.py": "1\n"}, fork=True, green=False)
    opened = next(hook for hook in reversed(world.sandbox.webhooks.log) if hook.event == "pull_request")
    payload = copy.deepcopy(opened.payload)
    payload["pull_request"]["head"]["repo"] = payload["pull_request"]["base"]["repo"]

    world.sandbox.webhooks.emit("pull_request", payload)

    assert runner.work() == []
