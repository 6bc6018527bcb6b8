import re

from hypothesis import given, settings
from hypothesis import strategies as st

from stackland.core.text.globs import ANYTHING, DIRECTORIES, ONE, STAR, Globs

PARTS = ["a", "/", "[ab]?", ONE, STAR, ANYTHING, DIRECTORIES]
REGEXES = st.lists(st.sampled_from(PARTS), max_size=5).map("".join)
PATHS = st.lists(st.sampled_from("ab/é\n\udc80"), max_size=6).map("".join)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(REGEXES, max_size=3), PATHS)
def test_agrees_with_regexes(regexes, path):
    matching = [index for index, regex in enumerate(regexes) if re.fullmatch(regex, path, re.DOTALL)]

    assert Globs(regexes).last_match(path) == max(matching, default=None)
    assert Globs(regexes).matches(path) == bool(matching)


def test_path_that_would_hang_a_regex():
    assert not Globs([f"{ANYTHING}a" * 20 + "b"]).matches("a" * 4000)


def test_the_last_of_thousands_wins():
    globs = Globs([ANYTHING, *(f"{number % 1500}/{STAR}" for number in range(1, 2500))])

    assert [globs.last_match(path) for path in ("7/a", "1200/a", "a")] == [1507, 1200, 0]
