"""Writes a landing's commit message, in PyTorch's format."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from stackland.core.merge.defusing import (
    readable_to_the_end,
    steers_checks,
    without_bot_fields,
    without_ci_markers,
    without_closings,
    without_quoted_triggers,
)
from stackland.core.repos import trailers
from stackland.core.repos.commits import Commit, Person
from stackland.core.text.quoted_spans import Kind, find_spans, overwrite, unix_lines

_STACK_HEADER = re.compile(r"\**Stack(?: from \[?ghstack\b.*| \(oldest at bottom\))?:\**")
_PULL = r"(?:[\w.-]++/[\w.-]++)?#[0-9]++|https://\S+/pull/[0-9]++"
_BARE_ROW = re.compile(rf"[*-] (?:(?:__->__|\*\*->\*\*) )?(?:{_PULL}|\(to be filled\))")
_TITLED_ROW = re.compile(r"(?:[*-] |(?:&nbsp;| )*+:\w++:(?:&nbsp;| )*+)(?:__->__ )?(?:\*\*)?#[0-9]++\b.*")
_CC = re.compile(r"cc:?(?:(?:[ \t,]|\band\b)*+(?<!\w)@[\w/-]++(?:\[bot\])?)++[ \t,.:;–—-]*+", re.IGNORECASE)
_SENTENCE_WORDS = 6
_CUT = "\0"


@dataclass(frozen=True, slots=True)
class ForceRecord:
    by: str
    reason: str
    skipped: tuple[str, ...]


def landing_message(
    *,
    title: str,
    number: int,
    body: str,
    url: str,
    approver_urls: Sequence[str],
    dependencies: Sequence[int],
    co_authors: Sequence[Person],
    force: ForceRecord | None,
    commit_trailers: Sequence[str] = (),
    own_emails: Collection[str] = (),
) -> str:
    """`own_emails` are the author's, in lower case: nobody is their own co-author."""
    description, described = trailers.split_trailers(_clean_body(body))
    description = without_bot_fields(without_quoted_triggers(description))

    links = [("Pull Request resolved", url)]
    if approver_urls:
        links.append(("Approved by", ", ".join(approver_urls)))
    if dependencies:
        links.append(("ghstack dependencies", ", ".join(f"#{below}" for below in dependencies)))

    # Keys with spaces are no trailers to git, so the real ones get a paragraph of their own.
    real = kept_trailers(
        [
            *map(without_quoted_triggers, described),
            *(without_closings(t) for t in commit_trailers if t not in described),
        ]
    )
    named = [*co_authors, *trailers.co_authors("\n".join(real))]
    people = trailers.distinct_people(map(_clean_person, named))
    added = [("Co-authored-by", str(p)) for p in people if p.email and p.email.lower() not in own_emails]
    if force:
        added += [("Forced-by", force.by), ("Force-reason", force.reason)]
        added += [("Force-skipped", item) for item in force.skipped or ("nothing",)]
    last = [*(line for line in real if not trailers.co_authors(line)), without_closings(_fields(added))]

    subject = _one_line(f"{without_bot_fields(without_closings(_one_line(title)))} (#{number})")
    return without_ci_markers(
        join_paragraphs(subject, description, _fields(links), "\n".join(filter(None, last)))
    )


def squashed_message(commits: Sequence[Commit]) -> str:
    """For one commit in place of these, by the first one's author."""
    texts, found = [], []
    for commit in commits:
        body, its_trailers = trailers.split_trailers(commit.message.partition("\n")[2])
        texts += [commit.subject, body]
        found += its_trailers
    authors = trailers.distinct_people(_clean_person(commit.author.person) for commit in commits)
    found += [f"Co-authored-by: {person}" for person in authors[1:] if person.email]
    return join_paragraphs(*texts, "\n".join(dict.fromkeys(found)))


def kept_trailers(lines: Iterable[str]) -> list[str]:
    """Each once, and without those that only the bot may write or that would steer CI."""
    own = (line for line in map(_one_line, lines) if not trailers.BOT_FIELD.match(line))
    return list(dict.fromkeys(line for line in own if not steers_checks(line)))


def join_paragraphs(*paragraphs: str) -> str:
    """A message that git can store, and whose last paragraph it reads."""
    message = readable_to_the_end("\n\n".join(filter(None, paragraphs)).replace("\0", "") + "\n")
    return re.sub(r"[\ud800-\udfff]", "\ufffd", message)  # JSON can carry half a pair; UTF-8 cannot


def _fields(fields: Sequence[tuple[str, str]]) -> str:
    return "\n".join(_one_line(f"{key}: {value}") for key, value in fields)


def _one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).strip()


def _clean_person(person: Person) -> Person:
    email = re.sub(r"[\s\x00-\x1f<>]", "", person.email)
    return Person(_one_line(re.sub("[<>]", "", person.name)) or email.partition("@")[0], email)


def _clean_body(body: str) -> str:
    """The body without what only served the PR's page."""
    text = unix_lines(body.replace("\0", ""))
    spans = find_spans(text)
    # Comments are overwritten first and removed last, so that the spans' offsets hold meanwhile.
    text = overwrite(text, (span for span in spans if span.kind is Kind.COMMENT), _CUT)
    code = overwrite(" " * len(text), (span for span in spans if span.kind is Kind.CODE), "c")
    lines = text.split("\n")
    starts = accumulate((len(line) + 1 for line in lines), initial=0)
    prose = [
        "" if code.startswith("c", start) else line.replace(_CUT, "").rstrip()
        for line, start in zip(lines, starts, strict=False)
    ]

    for index, line in enumerate(prose):
        if rows := _stack_rows(prose, index):
            lines[index : index + rows + 1] = [_CUT] * (rows + 1)
        elif cc := _CC.match(line):
            # "for review" goes with the names, but a sentence may be the change's only explanation.
            rest = line[cc.end() :]
            words = [word for word in rest.split() if not word.startswith("@")]
            lines[index] = rest if len(words) >= _SENTENCE_WORDS else _CUT
    return _close_gaps(lines)


def _stack_rows(lines: Sequence[str], header: int) -> int:
    """How many rows ghstack's list has, if one starts at this line."""
    line = lines[header]
    if not line.rstrip("*").endswith(":") or _TITLED_ROW.fullmatch(line):
        return 0
    bare = _rows(lines, header + 1, _BARE_ROW)
    if any("->" in row for row in bare):  # the arrow is proof even under a header of the user's choice
        return len(bare)
    if not _STACK_HEADER.fullmatch(line):
        return 0
    titled = _rows(lines, header + 1, _TITLED_ROW)
    if "ghstack" in line or any("**#" in row for row in titled):
        return max(len(bare), len(titled))
    return len(bare)


def _rows(lines: Sequence[str], start: int, row: re.Pattern[str]) -> Sequence[str]:
    end = start
    while end < len(lines) and row.fullmatch(lines[end]):
        end += 1
    return lines[start:end]


def _close_gaps(lines: Sequence[str]) -> str:
    """Joins the lines, leaving at most one blank line where some were cut."""
    kept: list[str] = []
    blanks: list[str] = []
    cut = False
    for line in lines:
        text = line.replace(_CUT, "").rstrip() if _CUT in line else line
        if text.strip():
            if kept:
                kept += blanks[:1] if cut else blanks
            kept.append(text)
            blanks, cut = [], False
        elif _CUT in line:
            cut = True
        else:
            blanks.append(line)
    return "\n".join(kept).rstrip()
