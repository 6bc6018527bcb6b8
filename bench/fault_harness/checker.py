"""The guarantees, as rules over a repository's record."""

import math
from collections import Counter
from collections.abc import Callable, Iterator

import pygit2

from . import answers, check_rules, operation_rules, queue_rules
from .answers import BOT
from .ci import failing_tests
from .record import Pull, Record, Step
from .suite import red_cases

Findings = Iterator[str]

_ENDS = {
    "revert": answers.REVERT_ENDED,
    "rebase": answers.REBASE_ENDED,
    "cherry-pick": answers.PICK_ENDED,
    "retry": answers.RETRY_ENDED,
}


def check(record: Record) -> list[tuple[str, str]]:
    """Each violation's kind, and what was found. The bot has to be at rest."""
    return [(kind, finding) for kind, rule in RULES.items() for finding in rule(record)]


def _rewritten(record: Record) -> Findings:
    tip = None
    for push in record.pushes:
        if tip and (push.before != tip or not record.git.descendant_of(push.after, tip)):
            yield f"the trunk went from {tip} to {push.after}"
        tip = push.after
    if tip != str(record.tip.id):
        yield f"the trunk is at {record.tip.id}, and its last push was to {tip}"


def _lost(record: Record) -> Findings:
    for number, pull in record.pulls.items():
        last = [each["body"].split()[1] for each in pull.commands("merge", "cancel", "revert")][-1:]
        if last == ["merge"] and not record.is_landed(number) and _could_land(record, pull):
            yield f"#{number} was to merge, and nothing stood in its way"
        if len(record.reverts(number)) < min(len(pull.commands("revert")), len(record.landings(number))):
            yield f"#{number} was to be reverted"
        if pull.commands("cherry-pick") and record.is_landed(number) and not record.picks_of(number):
            yield f"#{number} was to be cherry-picked"


def _wrongly_refused(record: Record) -> Findings:
    for number, pull in record.pulls.items():
        for refusal in pull.replies(answers.REFUSED):
            then = refusal["id"]
            if not record.is_landed(number, then) and _could_land(record, pull, then, refusal["created_at"]):
                yield f"#{number} was refused at {refusal['created_at']}, when nothing stood in its way"


def _could_land(record: Record, top: Pull, before: float = math.inf, at: str = "9999") -> bool:
    trunk, forced = record.tip_before(before).tree, top.is_forced(before)
    tree = trunk.id
    for number in record.stack(top.number):
        if record.is_landed(number, before):
            continue
        ready = record.is_approved(number, before) and (forced or _had_passed(record, number, at))
        if not (ready and (replayed := record.replay(*record.change(number), tree))):
            return False
        tree = replayed
    result = record.git[tree].peel(pygit2.Tree)
    breaks = record.has_queue and failing_tests(result) - failing_tests(trunk)
    return forced or not (breaks or red_cases(result) - red_cases(trunk))


def _had_passed(record: Record, number: int, at: str) -> bool:
    jobs = [attempts[-1] for attempts in record.jobs(record.pulls[number].head).values()]
    times = [record.passed_at(number), *(j["conclusion"] == "success" and j["completed_at"] for j in jobs)]
    return all(time and time <= at for time in times)


def _doubled(record: Record) -> Findings:
    standing: dict[str, int] = {}
    for step in record.steps:
        if step.lands in standing.values():
            yield f"#{step.lands} landed again as {step.commit.id}"
        if step.lands:
            standing[str(step.commit.id)] = step.lands
        if step.reverts and standing.pop(step.reverts, None) is None:
            yield f"{step.commit.id} reverts {step.reverts}, which was not in force"


def _partial(record: Record) -> Findings:
    """A push lands all that is left of a stack with a command, and no more. A queue's may land several."""
    for push in record.pushes:
        stacks, earlier = record.stacks_in(push), list[int]()
        if len(stacks) > 1 and not record.has_queue:
            yield f"one push landed {stacks}, with no queue"
        for landed in stacks:
            left = [n for n in record.stack(landed[-1]) if not (n in earlier or record.is_landed(n, push.id))]
            if landed != left or not record.pulls[landed[-1]].last_command("merge", before=push.id):
                yield f"one push landed {landed}, which is no stack that was asked for"
            earlier += landed


def _unapproved(record: Record) -> Findings:
    for step in record.steps:
        if step.lands and not record.is_approved(step.lands, step.push_id):
            yield f"#{step.lands} landed as {step.commit.id} without a writer's standing approval"


def _untested(record: Record) -> Findings:
    for push in record.pushes:
        for number in () if record.is_forced(push) else (step.lands for step in push.steps if step.lands):
            if not (passed_at := record.passed_at(number)) or passed_at > push.at:
                yield f"#{number} landed unforced before its checks had passed"


def _wrong_change(record: Record) -> Findings:
    for step in (step for push in record.pushes if push.actor == BOT for step in push.steps):
        if not step.lands and not step.reverts:
            yield f"the bot pushed {step.commit.id}, which is neither a landing nor a revert"
    for step in record.steps:
        if (step.lands or step.reverts) and not _is_exact(record, step):
            yield f"{step.commit.id} does not make exactly the change that it names"


def _is_exact(record: Record, step: Step) -> bool:
    if step.lands:
        base, head = record.change(step.lands)
    else:
        base = record.commit(step.reverts or "")
        head = base.parents[0]
    parents = step.commit.parent_ids
    return len(parents) == 1 and record.replay(base, head, parents[0]) == step.commit.tree_id


def _unanswered(record: Record) -> Findings:
    for number, pull in record.pulls.items():
        for command in pull.commands():
            reactions = record.api.get_all(f"issues/comments/{command['id']}/reactions")
            if not any(each["user"]["login"] == BOT for each in reactions):
                yield f"#{number}: `{command['body']}` got no reaction"
        merges, refusals, landings = pull.commands("merge"), pull.replies(answers.NOT_MERGED), _merged(pull)
        waiting = 0
        for comment in pull.comments:
            # A landing serves every request on its pull request. Any other answer serves one.
            waiting += comment in merges
            waiting = 0 if comment["id"] in landings else max(0, waiting - (comment in refusals))
        if waiting:
            yield f"#{number}: a merge never ended"
        for verb, reply in _ENDS.items():
            if len(pull.replies(reply)) < len(pull.commands(verb)):
                yield f"#{number}: a {verb} never ended"


def _untrue_answer(record: Record) -> Findings:
    led = Counter(stack[-1] for push in record.pushes for stack in record.stacks_in(push))
    for number, pull in record.pulls.items():
        told, landed = set(_merged(pull).values()), {str(step.commit.id) for step in record.landings(number)}
        if told != landed:
            yield f"#{number} was told of the landings {sorted(told)}, and has {sorted(landed)}"
        if bool(pull.replies(answers.REVERTED)) != bool(record.reverts(number)):
            yield f"#{number} was told otherwise of its revert"
        named = {
            int(n) for each in pull.replies(answers.PICKED) for n in answers.PICKED.findall(each["body"])
        }
        if named != {pick["number"] for pick in record.picks_of(number)}:
            yield f"#{number} was told otherwise of its cherry-pick"
        if led[number] and led[number] + len(pull.replies(answers.NOT_MERGED)) > len(pull.commands("merge")):
            yield f"#{number} landed on a request that was answered as over"


def _untrue_label(record: Record) -> Findings:
    for number, pull in record.pulls.items():
        landed = record.is_landed(number)
        shown = {name: name in pull.labels for name in ("merging", "Merged", "Reverted")}
        true = {"merging": False, "Merged": landed, "Reverted": bool(record.reverts(number))}
        if shown != true or (pull.fields["state"] == "closed") != landed:
            state = "has landed" if landed else "has not landed"
            yield f"#{number} {state}, and is {pull.fields['state']} with the labels {sorted(pull.labels)}"


def _doubled_comment(record: Record) -> Findings:
    for number, pull in record.pulls.items():
        markers = Counter(answers.MARKER.findall(" ".join(c["body"] for c in pull.replies(answers.MARKER))))
        merges, retries = pull.commands("merge"), pull.commands("retry")
        # By their words too, since a reply that was decided on twice would have two markers.
        most = {
            answers.SUMMARY: 1,
            answers.STARTED: len(merges),
            answers.NOT_MERGED: len(merges),
            answers.MERGED: len(set(_merged(pull).values())),
            answers.REVERTED: max(1, len(record.reverts(number))),
            answers.REVERT_ENDED: max(1, len(record.reverts(number)), len(pull.commands("revert"))),
            answers.REBASE_ENDED: len(pull.rebase_commands()),
            answers.PICK_ENDED: len(pull.commands("cherry-pick")),
            answers.RETRY_ENDED: len(retries),
            answers.FAILING: len(merges) + len(retries),
            answers.NOTHING_TO_CANCEL: len(pull.commands("cancel")),
        }
        if any(count > 1 for count in markers.values()):
            yield f"#{number} has two comments with one marker"
        for replies in (pull.replies(pattern)[count:] for pattern, count in most.items()):
            if replies:
                yield f"#{number} has a reply too many: {replies[-1]['body'].splitlines()[0]}"


def _merged(pull: Pull) -> dict[int, str]:
    """The commit that each `Merged` comment names, by the comment's id."""
    found = ((each["id"], answers.MERGED.search(each["body"])) for each in pull.replies(answers.MERGED))
    return {comment: match["sha"] for comment, match in found if match}


RULES: dict[str, Callable[[Record], Findings]] = {
    "lost": _lost,
    "wrongly refused": _wrongly_refused,
    "doubled": _doubled,
    "partial": _partial,
    "unapproved": _unapproved,
    "untested": _untested,
    "wrong change": _wrong_change,
    "trunk rewritten": _rewritten,
    "unanswered": _unanswered,
    "untrue answer": _untrue_answer,
    "untrue label": _untrue_label,
    "doubled comment": _doubled_comment,
    "acted twice": operation_rules.acted_twice,
    "wrong cherry-pick": operation_rules.wrong_cherry_pick,
    "red suite landed": check_rules.red_suite_landed,
    "suite skipped": check_rules.suite_skipped,
    "wrongly excused": check_rules.wrongly_excused,
    "fork trusted": check_rules.fork_trusted,
    "untested tip": queue_rules.untested_tip,
    "bad landing": queue_rules.bad_landing,
    "cancel ignored": queue_rules.cancel_ignored,
    "branch left": queue_rules.branch_left,
}
