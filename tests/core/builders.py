"""Facts for the core's tables. By default a pull request is approved and green, so a row says what differs.

A table maps each case's name to its facts, the decision, and a line for each thing that the decision says:

    "a draft": (given(pull(draft=True)), Refuse, "refuses: #1 is a draft ... ready for review")
"""

import re
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from functools import partial
from zlib import crc32

import pytest

from stackland.core.checks.reports import Check, CheckState, failing_at
from stackland.core.config import load_config
from stackland.core.config.codeowners import parse_codeowners
from stackland.core.config.policy import People, Policy, RequiredCheck
from stackland.core.merge.decide import AlreadyLanded, Cancel, Land, decide
from stackland.core.merge.requests import Pin, Request
from stackland.core.merge.snapshot import PullFacts, Snapshot, Triage
from stackland.core.repos.branch_rules import BranchRules
from stackland.core.repos.commits import Change, Commit, Person, Signature
from stackland.core.repos.history import Standing, TrunkCommit
from stackland.core.repos.pulls import Pull, Repo, Review, ReviewState
from stackland.core.stacks.layers import Layer
from stackland.core.triage.verdicts import Category, Verdict
from tests.support.world import CONFIG, RULES, rule

NOW = datetime(2026, 1, 1, tzinfo=UTC)  # when the command is given
REPO = Repo("https://github.com", "demo/project")
ACTIONS_APP, CI_APP = 15, 7
WRITERS = frozenset({"admin", "author", "reviewer"})
ONE_RULE = rule()  # `reviewer` approves every path


def at(**span):
    return NOW + timedelta(**span)


def commit(name="c", message="Change a\n", parents=("parent",)):
    author = Signature(Person("author", "author@example.com"), NOW)
    return Commit(name * 40, "tree", parents, author, author, message)


def trunk_commit(position, **facts):
    return TrunkCommit(position, f"trunk{position}", **{"committed_at": at(hours=-1), **facts})


def check(name="test", conclusion="success", **facts):
    """`workflow / job` is a job of Actions, and any other name another App's. None means running."""
    workflow, _, job = name.rpartition(" / ")
    usual = {"app_id": CI_APP, "run_id": crc32(name.encode()), "finished_at": conclusion and at(minutes=-10)}
    if workflow:
        usual |= {"app_id": ACTIONS_APP, "workflow": workflow, "workflow_run_id": crc32(workflow.encode())}
    return Check(job, conclusion, **usual | facts)


def workflow_run(workflow, conclusion, **facts):
    """A run that has no job to speak for it."""
    return check(f"{workflow} / ", conclusion, run_id=None, **facts)


def status(name, conclusion, **facts):
    return check(name, conclusion, app_id=None, run_id=None, **facts)


def suite_check(suite, conclusion, **facts):
    return Check(f"stackland / {suite}", conclusion, suite_run=1, **facts)


def reviews(*given):
    """Each is a login and a state, as in "admin CHANGES_REQUESTED". Their ids count from 0."""
    return tuple(
        Review(n, login, ReviewState(state), "head", at(minutes=n - 30))
        for n, (login, state) in enumerate(map(str.split, given))
    )


def pull(number=1, *, approved_by=("reviewer",), checks=None, verdicts=None, reruns=(), **facts):
    """`facts` are fields of `Pull`, `Layer` or `PullFacts`. A failure is new, unless `verdicts` names it."""
    checks = (check(),) if checks is None else tuple(checks)
    by_name = {c.name: Verdict(Category.NEW) for c in checks if c.state is CheckState.FAILED}
    by_name |= verdicts or {}
    usual = {
        "number": number,
        "title": "Change a",
        "body": "",
        "author": "author",
        "open": True,
        "draft": False,
        "created_at": at(hours=-2),
        "updated_at": NOW,
        "base_branch": "main",
        "head_branch": f"topic-{number}",
        "head": f"head{number}",
        "reviews": reviews(*(f"{login} APPROVED" for login in approved_by)),
        "checks": checks,
        "standing": Standing(),
        "change": Change("base", f"head{number}"),
        "paths": ("a.py",),
        "commits": (commit(),),
        "triage": Triage(
            {c.key: by_name[c.name] for c in checks if c.name in by_name}, is_fresh=True, reruns=tuple(reruns)
        ),
    }
    known = usual | facts
    layer = Layer(Pull(**_fields_of(Pull, known)), **_fields_of(Layer, known))
    assert set(facts) <= {field.name for kind in (Pull, Layer, PullFacts) for field in fields(kind)}
    return PullFacts(layer, **_fields_of(PullFacts, known))


def snapshot(*stack, rules=ONE_RULE, config=None, files=None, branch_rules=(), code_owners=None, **facts):
    """`stack` is bottom first. `rules` and `config` are the trunk's files. `facts` are fields of `People`,
    `Policy` or `Snapshot`."""
    stack = stack or (pull(),)
    texts = {RULES: rules, CONFIG: config, **(files or {})}
    loaded = load_config({path: text.encode() for path, text in texts.items() if text is not None}.get)
    held = BranchRules(tuple(branch_rules)).without(loaded.bot.bypass_rules)
    required = tuple(RequiredCheck(name, True, app) for held_rule in held for name, app in held_rule.checks)
    owners = code_owners and parse_codeowners(code_owners.encode())
    policy = {"config": loaded, "branch_rules": held, "required_checks": required, "code_owners": owners}
    usual = {
        "repo": REPO,
        "trunk": "main",
        "policy": Policy(**policy | _fields_of(Policy, facts)),
        "people": People(**{"writers": WRITERS} | _fields_of(People, facts)),
        "top": stack[-1].layer,
        "layers": tuple(entry.layer for entry in stack),
        "naming_blockers": (),
        "entries": tuple(e for e in stack if e.change and not e.layer.standing.landed_as),
    }
    assert set(facts) <= {field.name for kind in (People, Policy, Snapshot) for field in fields(kind)}
    return Snapshot(**usual | _fields_of(Snapshot, facts))


def pin(number=1, **facts):
    return Pin(number, **{"change": Change("base", f"head{number}"), "seen_at": NOW, **facts})


def decision_on(*stack, minutes=0, force=False, waive=False, requester="author", pins=None, **facts):
    """What `merge`, `merge -f` or `merge -i` on the stack's top comes to, `minutes` after the command."""
    taken = snapshot(*stack, **facts)
    pins = pins or [
        pin(entry.number, waived=failing_at(entry.layer.pull.checks, NOW) if waive else ())
        for entry in taken.entries
    ]
    request = Request(
        id=1,
        pull=taken.top.pull.number,
        branch="main",
        requester=requester,
        commanded_at=NOW,
        accepted_at=NOW,
        deadline=at(hours=taken.policy.config.bot.merge_deadline_hours),
        force_reason="the trunk is on fire" if force else None,
        ignore_current=waive,
        pins=tuple(pins),
    )
    return decide(request, taken, at(minutes=minutes))


def given(*stack, **facts):
    return partial(decision_on, *stack, **facts)


def table(rows):
    """Gives the test each row's first item as `case`, and the rest as `expected`."""
    cases = [pytest.param(case, expected, id=name) for name, (case, *expected) in rows.items()]
    return pytest.mark.parametrize(("case", "expected"), cases)


def assert_decision(decision, kind, *starts):
    """Each of `starts` begins one line of what the decision says, in order. ` ... ` stands for any text."""
    lines = _lines(decision)
    patterns = [".*".join(map(re.escape, start.split(" ... "))) for start in starts]
    found = "\n".join([type(decision).__name__, *lines])
    assert isinstance(decision, kind), found
    assert len(lines) == len(patterns), found
    assert all(map(re.match, patterns, lines)), found


def _lines(decision):
    if isinstance(decision, Cancel):
        return [decision.reason]
    if isinstance(decision, AlreadyLanded):
        return [decision.sha]
    if isinstance(decision, Land):
        skipped = [f"#{number} skips {item}" for number, items in decision.skipped.items() for item in items]
        return skipped + [f"{blocker.effect}: {blocker.reason}" for blocker in decision.passed_over]
    return [f"{blocker.effect}: {blocker.reason} {blocker.next_step}" for blocker in decision.blockers]


def _fields_of(kind, facts):
    return {field.name: facts[field.name] for field in fields(kind) if field.name in facts}
