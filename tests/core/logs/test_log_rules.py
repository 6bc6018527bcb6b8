import pytest

from stackland.core.config.log_rules import log_rule_list
from stackland.core.config.reader import Reader
from stackland.core.logs import FailureKind, LogRule
from stackland.core.text.yaml_tree import parse_yaml


def read(text):
    reader = Reader("stackland.yml")
    return log_rule_list.read(reader, parse_yaml(text.encode()), "log_rules"), list(map(str, reader.problems))


def test_plain_patterns_and_ones_with_a_kind():
    rules = (LogRule("^REGRESSION: "), LogRule("is down", FailureKind.INFRASTRUCTURE))
    assert read("- '^REGRESSION: '\n- {pattern: is down, kind: Infrastructure}") == (rules, [])


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ("'(a'", "missing )"),
        ("'a(?=b)'", "no look-around"),
        ("'a*'", "matches an empty line"),
        ("'.{900}'", "too complex"),
        ("a" * 501, "longer than 500"),
        ("ERROR: .*", "in quotes"),
        ("[a-z]", "in quotes"),
        ("{kind: test}", "has no 'pattern'"),
        ("{pattern: a, kind: flaky}", "one of test, build"),
    ],
)
def test_a_mistake_gets_its_file_line_and_cause(item, cause, capfd):
    rules, [problem] = read(f"- fine\n- {item}")

    assert rules[0] == LogRule("fine")
    assert problem.startswith("stackland.yml:2: ")
    assert cause in problem
    assert capfd.readouterr().err == ""


def test_too_many_rules():
    assert read("- a\n" * 51) == ((), ["stackland.yml:1: log_rules has 51 rules; the most is 50"])
