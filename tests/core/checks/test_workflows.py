import pytest

from stackland.core.checks.workflows import Filter, Silence, explain_silence


def explain(on, base="gh/author/1/base", paths=("docs/a.md",)):
    return explain_silence({"ci.yml": f"on: {on}\njobs: {{}}\n".encode()}, base, paths)


@pytest.mark.parametrize(
    "on",
    [
        "pull_request",
        "[push, pull_request_target]",
        "{pull_request: }",
        "{pull_request: {branches: [main, 'gh/*/[0-9]+/base']}}",
        "{pull_request: {branches: [main]}, pull_request_target: {}}",
        "{pull_request: {paths: ['**.md'], branches-ignore: ['*']}}",
        "{pull_request: {paths: ['docs/**/a.mdx?']}}",
        "{pull_request: {paths: ['**', '!docs/**', '**/a.md']}}",
    ],
)
def test_workflow_would_run(on):
    assert explain(on) == Silence(would_run=("ci.yml",))


@pytest.mark.parametrize(
    ("key", "patterns"),
    [
        ("branches", ["main"]),
        ("branches", ["gh/*"]),
        ("branches-ignore", ["gh/**"]),
        ("paths", ["*.md"]),
        ("paths", ["**", "!docs/**"]),
        ("paths-ignore", ["docs/**"]),
    ],
)
def test_filter_is_named(key, patterns):
    silence = explain(f"{{pull_request: {{{key}: {patterns}}}}}")

    assert silence == Silence(filters=(Filter("ci.yml", key, tuple(patterns)),))


def test_one_path_that_is_not_ignored_is_enough():
    assert explain("{pull_request: {paths-ignore: ['docs/**']}}", paths=["docs/a.md", "a.py"]).would_run


@pytest.mark.parametrize("on", ["push", "{push: {branches: [main]}}", "[pull_request", ""])
def test_other_and_unreadable_workflows_are_skipped(on):
    assert explain(on) == Silence()
