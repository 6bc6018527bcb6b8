from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from stackland.core.blockers import Blocker, Effect, Gate
from stackland.core.commands.model import Mistake
from stackland.core.merge.requests import Landing, Request
from stackland.core.replies.comments import MAX_COMMENT, Replies
from stackland.core.text.markdown import code, link

WHEN = datetime(2030, 1, 1, tzinfo=UTC)
REQUEST = Request(1, 7, "main", "author", WHEN, WHEN, WHEN, force_reason="why " * 20_000)
REPLIES = Replies("bot")
awkward = st.text(st.sampled_from("`` <>[]()!*_#@|\\&;\n\r\t\x00\u202ea"), max_size=30) | st.text(max_size=30)


def inline_tokens(markdown):
    return [child for token in MarkdownIt().parse(markdown) for child in token.children or ()]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(awkward)
def test_any_text_becomes_exactly_one_code_span(text):
    tokens = inline_tokens(f"before {code(text)} after")

    assert [token.type for token in tokens] == ["text", "code_inline", "text"]
    assert (tokens[0].content, tokens[2].content) == ("before ", " after")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(awkward, awkward)
def test_neither_a_label_nor_an_address_escapes_from_a_link(label, path):
    tokens = inline_tokens(link(code(label), f"https://example.com/{path}"))

    assert [token.type for token in tokens] == ["link_open", "code_inline", "link_close"]


def test_only_web_addresses_are_linked():
    assert link("log", "javascript:alert(1)") == "log"


def test_replies_fit_a_comment_and_keep_what_a_person_must_mend():
    failing = [Blocker(Gate.CHECK, 7, code(f"job {n} " * 100), effect=Effect.FAILING) for n in range(3000)]
    pending = [Blocker(Gate.CHECK, 7, "x" * 900, effect=Effect.PENDING)] * 3000
    refusal = REPLIES.refused(
        "author", [*failing, *pending, Blocker(Gate.APPROVAL, 6, "#6 is not approved.")]
    )

    many = ("check " * 100,) * 3000

    assert "#6 is not approved" in refusal
    assert " more" in refusal
    for reply in (
        refusal,
        REPLIES.failing(REQUEST, failing),
        REPLIES.started(REQUEST, pending),
        REPLIES.landing_now(REQUEST, [Landing(7, None, "", (), skipped=many, excused=many)]),
        REPLIES.status(7, [Request(1, 7, "main", "author", WHEN, WHEN, WHEN, blockers=tuple(failing))] * 5),
        REPLIES.mistake("author", Mistake("No.", "x" * 70_000)),
    ):
        assert len(reply) <= MAX_COMMENT


def test_a_refusal_has_the_headings_that_scripts_know():
    reply = REPLIES.refused("author", [Blocker(Gate.APPROVAL, 7, "#7 is not approved.")])

    assert reply.startswith("## Merge failed\n")
    assert "<!-- Reason: approval -->" in reply
    assert "**Reason**: #7 is not approved." in reply
