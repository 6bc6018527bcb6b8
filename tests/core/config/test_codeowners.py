import pytest

from stackland.core.config.codeowners import parse_codeowners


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_last_valid_line_wins(encoding):
    lines = ["* @admin", "# all", "/a/\t@demo/core dev@example.com # @outsider", "/a/free", "/b/ reviewer"]
    owners = parse_codeowners("\r\n".join(lines).encode(encoding))

    assert owners.owners_of("a/x") == ("demo/core", "dev@example.com")
    assert owners.owners_of("a/free/x") == ()
    assert owners.owners_of("b/x") == ("admin",)
