import pytest

from stackland.core.config import Suite
from stackland.core.suites.selection import config_digest, is_touched, matches

SUITE = Suite.from_keys("unit", tests=("test/unit", "test/test_one.py"), paths=("lib/**", "!**.md"))


def suite_with(**keys):
    return Suite.from_keys(**SUITE.to_keys() | keys)


@pytest.mark.parametrize(
    ("patterns", "covered", "others"),
    [
        (["lib/**"], ["lib/a.py", "lib/a/b.py"], ["library/a.py", "src/lib/a.py"]),
        (["lib/*"], ["lib/a.py"], ["lib/a/b.py"]),
        (["lib"], ["lib", "lib/a/b.py"], ["library/a.py", "lib.py"]),
        (["lib/"], ["lib/a/b.py"], ["lib"]),
        (["**/kernels"], ["kernels/a.cu", "a/b/kernels/c/d.cu"], ["a/mykernels/b.cu"]),
        (["*.py"], ["a.py"], ["lib/a.py", "a.pyc"]),
        (["lib", "!lib/docs", "lib/docs/conf.py"], ["lib/a.py", "lib/docs/conf.py"], ["lib/docs/a.md"]),
        ([], [], ["a.py"]),
    ],
)
def test_patterns(patterns, covered, others):
    assert [path for path in covered + others if matches(patterns, path)] == covered


@pytest.mark.parametrize(
    ("paths", "touched"),
    [
        (["README.md", "lib/a.py"], True),
        (["lib/README.md"], False),
        (["test/unit/data/expected.md"], True),
        (["test/test_one.py"], True),
        (["test/unit_two/test_a.py"], False),
        ([], False),
    ],
)
def test_a_suite_is_touched_through_its_paths_or_its_tests(paths, touched):
    assert is_touched(SUITE, paths) is touched


def test_a_suite_without_paths_runs_for_every_change():
    assert is_touched(suite_with(paths=()), ["README.md"])


def test_digest_follows_only_what_can_change_a_result():
    def changed(name):
        other = {"env": (("A", "1"),), "preload": ("torch",)}.get(name)
        value = SUITE.to_keys()[name]
        other = other or ((*value, "x") if isinstance(value, tuple) else value + type(value)(1))
        return suite_with(**{name: other})

    same = {key for key in SUITE.to_keys() if config_digest(changed(key)) == config_digest(SUITE)}

    assert same == {"name", "paths", "shards", "every_pull", "wait_minutes", "preload"}


def test_digest_ignores_how_the_same_settings_were_written():
    one = suite_with(env=(("A", "1"), ("B", "2")), test_timeout_seconds=600)
    other = suite_with(env=(("B", "2"), ("A", "1")), test_timeout_seconds=600.0)

    assert config_digest(one) == config_digest(other)
