import pytest

from stackland.core.config.codeowners import parse_codeowners
from stackland.core.config.reader import Reader


@pytest.mark.parametrize(
    ("pattern", "owned", "not_owned"),
    [
        ("*", ["a", "a/b/.c"], []),
        ("*.js", ["a.js", "a/b.js"], ["a.json", "a.JS"]),
        ("/build/logs/", ["build/logs/a/b"], ["build/logs", "a/build/logs/b"]),
        ("docs/*", ["docs/a.md"], ["docs/a/b.md", "a/docs/b.md"]),
        ("apps/", ["apps/a", "a/apps/b/c"], ["apps", "myapps/a"]),
        ("**/logs", ["logs/a", "a/b/logs/c", "a/logs"], ["a/blogs/c"]),
        ("/a/**/b", ["a/b", "a/x/y/b/c"], ["a/xb"]),
        ("/a/**", ["a/b/c"], ["a", "ab/c"]),
        ("a?.py", ["ab.py"], ["a.py", "a/.py"]),
        (r"my\ docs/", ["my docs/a"], ["my/a"]),
        ("[ab].py", ["[ab].py"], ["a.py"]),
        ("!a.py", [], ["a.py", "b.py", "!a.py"]),
    ],
)
def test_patterns(pattern, owned, not_owned):
    owners = parse_codeowners(f"{pattern} @reviewer".encode())

    assert [path for path in owned + not_owned if owners.owners_of(path)] == owned


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_last_valid_line_wins(encoding):
    lines = ["* @admin", "# all", "/a/\t@demo/core dev@example.com # @outsider", "/a/free", "/b/ reviewer"]
    owners = parse_codeowners("\r\n".join(lines).encode(encoding))

    assert owners.owners_of("a/x") == ("demo/core", "dev@example.com")
    assert owners.owners_of("a/free/x") == ()
    assert owners.owners_of("b/x") == ("admin",)


def test_a_comment_in_another_encoding_costs_nothing():
    assert parse_codeowners("# café\n* @admin".encode("latin-1")).owners_of("a") == ("admin",)


@pytest.mark.parametrize(
    ("line", "skipped", "cause"),
    [
        ("!a.py @admin", True, "excludes nothing"),
        (r"\#a.py @admin", True, "cannot start with #"),
        ("a.py admin", True, "'admin' is not an @login"),
        ("a.py @admin, @reviewer", True, "spaces separate owners"),
        ("[ab].py @admin", False, "match only themselves"),
        ("*.{c,h} @admin", False, "match only themselves"),
        ("./a.py @admin", False, "matches nothing"),
        (r"docs\api @admin", False, "separate folders with /"),
        ("@demo/core docs@example.com", False, "looks like an owner"),
    ],
)
def test_a_doubtful_line_is_named(line, skipped, cause):
    reader = Reader("CODEOWNERS")
    parse_codeowners(f"# owners\n\n{line}\n/b/ @admin\n".encode(), reader)

    (report,) = reader.ignored + reader.notes
    assert (report.line, bool(reader.ignored), reader.problems) == (3, skipped, [])
    assert cause in report.message
