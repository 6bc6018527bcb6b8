"""Whose fault a suite's failed test is, from how its further runs go on each side."""

from dataclasses import replace

from stackland.core.suites import protocol
from stackland.core.suites.proof import ABSENT, PASSED, UNKNOWN, Probe, Proof, Side, next_step, sample_of
from stackland.core.suites.protocol import Outcome
from stackland.core.triage.verdicts import Category
from tests.core.builders import table

NEW, BROKEN_TRUNK, FLAKY = Category.NEW, Category.BROKEN_TRUNK, Category.FLAKY
FAILURE = protocol.TestResult("t.py::test", Outcome.FAILED, 1, "AssertionError", statement="here")
SAMPLES = {"F": sample_of(FAILURE), "E": "another error", ".": PASSED, "-": ABSENT, "?": UNKNOWN}
FLAKED = {"known_flake": "trunk1"}


def runs(head, base="", **facts):
    """How each run after the first failure goes, in the letters of `SAMPLES`. The last one repeats."""
    return Proof(FAILURE, "t.py", shard=1, repeats=6, **facts), {Side.HEAD: head, Side.BASE: base}


@table(
    {
        "it always fails, and the base passes": (runs("F", "."), NEW, "passes on the merge base", 1, 1),
        "it always fails on both": (runs("F", "F"), BROKEN_TRUNK, "the same way on the merge base", 1, 1),
        "the base fails in another way": (runs("F", "E"), NEW, "but in another way", 1, 1),
        "the base lacks the test": (runs("F", "-"), NEW, "does not run the failed test", 1, 1),
        "the base cannot be built": (runs("F", "?"), NEW, "could not be run on the merge base", 1, 1),
        "it never fails again": (runs(".", "."), FLAKY, "then passed 7 times in a row", 7, 1),
        "one lucky run, then the race again": (runs("...F.", "."), NEW, "never that way in 7 runs", 4, 7),
        "a race that the base has too": (runs(".F.", "..F."), FLAKY, "the same way on the merge base", 2, 3),
        "a known flake passes once": (runs(".", **FLAKED), FLAKY, "as it did on trunk1", 1, 0),
        "a known flake now always fails": (runs("F", "F.", **FLAKED), NEW, "passes on the merge base", 6, 2),
        "on the trunk, it passes again": (runs("F.", on_trunk=True), FLAKY, "passed when it was run", 2, 0),
        "on the trunk, it always fails": (runs("F", on_trunk=True), NEW, "It failed 4 times", 3, 0),
    }
)
def test_the_ruling_and_the_runs_that_it_takes_on_the_head_and_the_base(case, expected):
    (proof, script), (category, why, *counts) = case, expected

    while isinstance(step := next_step(proof), Probe):
        done, letters = getattr(proof, step.side), script[step.side]
        proof = replace(proof, **{step.side: (*done, SAMPLES[letters[min(len(done), len(letters) - 1)]])})

    assert step.category is category
    assert why in step.why
    assert [len(proof.head), len(proof.base)] == counts


def test_a_hang_gets_all_its_repeats_when_the_passes_are_quick():
    hang = protocol.TestResult("t.py::test", Outcome.TIMED_OUT, 600, "timed out after 600 s")
    proof = Proof(hang, "t.py", 1, 20, pass_seconds=1, head=(PASSED,) * 6, base=(PASSED,))

    assert isinstance(next_step(proof), Probe)
