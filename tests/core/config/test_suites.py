import pytest

from stackland.core.config import Suite, load_config
from stackland.core.config.suites import Build, Environment, Pytest, Scheduling, Trigger

EVERYTHING = """\
suites:
  dtensor-2.x:
    tests: [./test//tensor/, test/a/../test_b.py, test/tensor]
    paths: [/torch/**, "!./torch/docs"]
    shards: 2
    gpus: 2
    cpu_fallback: yes
    every_pull: true
    python: /opt/py 3/bin/python
    setup: |
      cd lib
      make
    setup_network: true
    env: {LEVEL: 007, DEBUG: True, EMPTY: , PADDED: " a "}
    pythonpath: lib
    pytest_args: -m "not slow" -x
    preload: []
    alone: test/test_nccl.py
    test_timeout_seconds: 0.5
    setup_timeout_minutes: 5
    timeout_minutes: 30
    wait_minutes: 10
    repeats: 5
"""


def load(text):
    return load_config({".github/stackland.yml": text.encode()}.get)


def with_setting(line):
    tests = "shards: 1" if line.startswith("tests:") else "tests: test"
    return load(f"suites:\n  unit:\n    {tests}\n    {line}\n")


def test_every_field_is_read():
    config = load(EVERYTHING)

    assert (config.problems, config.notes) == ((), ())
    (suite,) = config.bot.suites
    assert suite == Suite(
        "dtensor-2.x",
        Trigger(("torch/**", "!torch/docs"), every_pull=True),
        Scheduling(shards=2, gpus=2, cpu_fallback=True, timeout_minutes=30, wait_minutes=10, repeats=5),
        Environment(
            "/opt/py 3/bin/python",
            (("LEVEL", "007"), ("DEBUG", "True"), ("EMPTY", ""), ("PADDED", " a ")),
            ("lib",),
        ),
        Build("cd lib\nmake", setup_network=True, setup_timeout_minutes=5),
        Pytest(("test/tensor", "test/test_b.py"), ("-m", "not slow", "-x"), (), ("test/test_nccl.py",), 0.5),
    )
    defaults = Suite("").to_keys()
    assert [key for key, value in suite.to_keys().items() if value == defaults[key]] == []


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("setup: [cd lib, make]", "cd lib\nmake"),
        ("setup:", ""),
        ("pytest_args: [-k, a or b, --maxfail, 3]", ("-k", "a or b", "--maxfail", "3")),
        ("pytest_args: |\n      -x \\\n      -q", ("-x", "-q")),
        ("python: python3.12", "python3.12"),
        ("preload: torch.distributed", ("torch.distributed",)),
        ("tests: .", (".",)),
    ],
)
def test_other_spellings(line, value):
    config = with_setting(line)

    assert config.problems == ()
    assert config.bot.suites[0].to_keys()[line.partition(":")[0]] == value


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tests: []", "empty"),
        ("tests:", "empty"),
        ("tests: /test", "outside the repository"),
        ("tests: [a/../../b]", "outside the repository"),
        ("tests: [./--co]", "pytest_args"),
        ("tests: test -k fast", "pytest_args"),
        ("tests: test/test_a.py::test_b", "names a test"),
        ("tests: test/test_*.py", "is a pattern"),
        ("tests: test\\unit", "backslash"),
        ("tests: a, b", "a list such as"),
        ("paths: |\n      a\n      b", "a list such as"),
        ("paths: ['!docs']", "only excludes"),
        ("paths: ['**.{h,cu}']", "braces"),
        ("paths: ['lib\\**']", "backslash"),
        ("pythonpath: ../lib", "outside the repository"),
        ("preload: my-lib", "module's name"),
        ("python: .venv/bin/python", "absolute path"),
        ("python: 3.12", "program's name"),
        ("setup: {run: make}", "must be text"),
        ('setup: "a\\0"', "cannot hold"),
        ("env: [A=1]", "`key: value` pairs"),
        ("env: {A=1}", "NAME: value"),
        ("env: {A: [1]}", "quotes"),
        ("env: {A: “1”}", "curly"),
        ("env: {CUDA_VISIBLE_DEVICES: 0}", "the runner gives"),
        ("env: {MASTER_PORT: 29500}", "the runner gives"),
        ("pytest_args: -k 'a", "never closed"),
        ("pytest_args: -m “not slow”", "curly"),
        ("shards: 0", "from 1 to"),
        ("gpu: 1", "did you mean 'gpus'"),
        ("timeout_minutes: 2h", "a number"),
    ],
)
def test_mistake_is_one_problem_with_its_line(line, cause):
    (problem,) = with_setting(line).problems

    assert (problem.file, problem.line) == (".github/stackland.yml", 4)
    assert cause in problem.message


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("Unit: {tests: b}", "only in case"),
        ("two words: {tests: b}", "cannot name a suite"),
        ("-x: {tests: b}", "cannot name a suite"),
        (f"{'x' * 51}: {{tests: b}}", "cannot name a suite"),
        ("other: {shards: 2}", "no 'tests'"),
        ("other:", "pairs with tests"),
    ],
)
def test_a_suite_that_cannot_run_is_left_out(second, cause):
    config = load(f"suites:\n  unit: {{tests: a}}\n  {second}\n")

    (problem,) = config.problems
    assert (problem.line, cause in problem.message) == (3, True)
    assert config.bot.suites == (Suite.from_keys("unit", tests=("a",)),)


@pytest.mark.parametrize("key", ["cpu_fallback", "setup_network"])
def test_a_setting_without_effect_is_a_note(key):
    config = with_setting(f"{key}: true")

    assert config.problems == ()
    assert f"{key} has no effect" in config.notes[0].message
