"""A suite that is required, on a change that is outside its `paths`."""

import json

from tests.support.merge_queue import candidates_of
from tests.support.suites import Puppet, check_of, configure

SUITE = "stackland / unit"
DOCS = {"docs/index.md": "Hello\n"}


def rules(*names):
    rule = {"name": "All", "patterns": ["**"], "approved_by": ["reviewer"], "mandatory_checks_name": names}
    return {".github/merge_rules.yaml": json.dumps([rule])}


def test_a_mandatory_suite_does_not_hold_up_a_change_that_it_skips(world):
    configure(world, rules(SUITE), unit={"paths": ["src/**"]})
    docs = world.ready_pull(DOCS, green=False)
    code = world.ready_pull({"src/a.py": "1\n"}, green=False)

    docs.merge()
    code.merge()

    assert len(docs.landings()) == 1, docs.last_reply()
    assert code.landings() == []


def test_a_queue_needs_only_its_other_required_checks_for_such_a_change(world):
    top = f"landing: queue\nqueue: {{required_checks: [ci, '{SUITE}']}}\n"
    configure(world, top=top, unit={"paths": ["src/**"]})
    pull = world.ready_pull(DOCS)
    pull.merge()
    (candidate,) = candidates_of(world)

    done = {"status": "completed", "conclusion": "success"}
    world.api("ci").post("check-runs", name="ci", head_sha=candidate.sha, **done)
    world.settle()

    assert world.main() == candidate.sha


def test_a_queue_that_requires_only_a_skipped_suite_runs_it(world):
    runner = Puppet(world)
    top = f"landing: queue\nqueue: {{required_checks: ['{SUITE}']}}\n"
    configure(world, top=top, unit={"paths": ["src/**"]})
    runner.work()
    pull = world.ready_pull(DOCS)

    pull.merge()
    runner.work()

    assert len(pull.landings()) == 1, pull.last_reply()
    assert check_of(world, world.main())["conclusion"] == "success"
