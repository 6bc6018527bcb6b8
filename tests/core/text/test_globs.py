import re

from hypothesis import given, settings
from hypothesis import strategies as st

from stackland.core.text.globs import ANYTHING, DIRECTORIES, ONE, STAR, Globs, Step, Times

REGEXES = {
    Step("a"): "a",
    Step("/"): "/",
    Step("ab", Times.OPTIONAL): "[ab]?",
    ONE: "[^/]",
    STAR: "[^/]*",
    ANYTHING: ".*",
    DIRECTORIES: ".*(?<![^/])",
}


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.lists(st.sampled_from(list(REGEXES)), max_size=5), max_size=3), st.text("ab/", max_size=6))
def test_agrees_with_regexes(patterns, path):
    regexes = ["".join(REGEXES[step] for step in pattern) for pattern in patterns]
    matching = [index for index, regex in enumerate(regexes) if re.fullmatch(regex, path)]

    assert Globs(patterns).last_match(path) == max(matching, default=None)
    assert Globs(patterns).matches(path) == bool(matching)


def test_path_that_would_hang_a_regex():
    assert not Globs([[ANYTHING, Step("a")] * 20 + [Step("b")]]).matches("a" * 4000)
