"""Which run of the trunk shows that a pull request's tests no longer run."""

from tests.support.suites import Puppet, check_of, configure

FEWER = {"tests/test_a.py": ["test_one"]}


def test_a_trunks_run_that_ends_later_still_names_them(world):
    runner = Puppet(world, cpu_slots=2)
    configure(world, unit={})
    trunks = runner.claim()
    pull = world.open_pull({"a.py": "1\n"}, green=False)
    runner.work(files=FEWER)
    assert "no longer" not in pull.summary()

    trunks.play()
    world.advance(minutes=5)

    assert "1 test that ran on the trunk no longer runs" in pull.summary()
    assert "`test_two`" in check_of(world, pull.head)["output"]["summary"]


def test_a_failing_run_names_them_from_before_a_merge_base_that_never_ran(world):
    runner = Puppet(world)
    ran = configure(world, unit={"paths": ["*.py"]})
    runner.work()
    world.push_to_main({"notes.txt": "Hello\n"})
    pull = world.open_pull({"a.py": "1\n"}, green=False)

    runner.work(lambda shard, test: shard.assignment.pull and "AssertionError", FEWER)

    assert "NEW FAILURES" in pull.summary()
    assert f"since {ran}): in `tests/test_a.py`, `test_two`." in pull.summary()
