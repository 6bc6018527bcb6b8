"""A merge queue in every state at once, written straight into a database for the status site to show."""

from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from itertools import count

from bench.site_data import AREAS, MINUTE, PLACES, SUITE, THINGS, VERBS, name_of_test, sha_of
from stackland.core.blockers import Blocker, Effect, Gate
from stackland.core.checks.results import CheckResult
from stackland.core.commands.model import Merge
from stackland.core.config.features import Features
from stackland.core.merge.gates.queue import Needs
from stackland.core.merge.requests import Landing, Pin, RequestState
from stackland.core.queue.model import Result, Start
from stackland.core.queue.records import Ending, Exit, Part
from stackland.core.queue.text import in_the_queue, rejection
from stackland.core.repos.commits import Change, Person, Pick, Signature
from stackland.core.repos.pulls import Medium, Post, PullSummary, RepoFacts
from stackland.core.suites.runs import RunState, Target
from stackland.store.checks import checks
from stackland.store.merge import requests
from stackland.store.queue import queue_candidates, queue_entries
from stackland.store.repos import pulls, repos
from stackland.store.suites import suite_runs

RUN_MINUTES = 32
FAILURE = Blocker(Gate.CHECK, None, "`ci` ended as `failure`.", effect=Effect.FAILING)


@dataclass(frozen=True)
class Drawn:
    """Pull requests, and the ids of candidates, by the part that they play."""

    name: str
    pulls: dict[str, int]
    candidates: dict[str, int]


def add_repo(tx, repo_id, name, slots=6):
    repos.add(tx, RepoFacts(repo_id, name, 1, False, "main"))
    features = Features(queue=True, queue_slots=slots, queue_checks=("ci",))
    repos.update(tx, repo_id, features=asdict(features), suite_names=[SUITE.name])


def add_queue(database, repo_id, name, waiting=4, batch=2):
    with database.write() as tx:
        add_repo(tx, repo_id, name)
        write = _Writer(tx, repo_id)
        landed, refused = write.join(90, stack=2), write.join(88)
        good = write.candidate([landed], 80, result=Result.GREEN, ending=Ending.LANDED)
        bad = write.candidate([landed, refused], 78, result=Result.RED, ending=Ending.REJECTED)
        write.leave(landed, Exit.LANDED, good)
        write.leave(refused, Exit.REJECTED, bad)

        suspects, searched = [write.join(70 - n) for n in range(4)], [write.join(60 - n) for n in range(3)]
        red = write.candidate(suspects, 45, result=Result.RED)
        searching = write.candidate(searched, 36, result=Result.SEARCHING)
        write.probe(searching, 1, RunState.PASSED)
        write.probe(searching, 2, RunState.RUNNING)
        chain = [write.join(26, priority=True), write.join(30, stack=3)]
        head = write.candidate(chain[:1], 24)
        second = write.candidate(chain, 19)
        chain += [write.join(20) for _ in range(batch)]
        last = write.candidate(chain, 7)
        half = write.candidate(suspects[:2], 13, splits=red.id, apart=True)
        quarter = write.candidate(suspects[2:3], 13, splits=red.id, apart=True)
        behind = [write.join(6) for _ in range(waiting)]
    playing = {"refused": refused, "landed": landed, "suspect": suspects[3], "apart": suspects[0]}
    playing |= {"priority": chain[0], "stack": chain[1], "waiting": behind[0]}
    built = {"bad": bad, "red": red, "searching": searching, "head": head, "second": second, "last": last}
    built |= {"half": half, "quarter": quarter}
    return Drawn(name, {k: entry.pull for k, entry in playing.items()}, {k: c.id for k, c in built.items()})


class _Writer:
    def __init__(self, tx, repo_id):
        self.tx, self.repo, self.numbers, self.landings = tx, repo_id, count(4101), {}

    def ago(self, minutes):
        return replace(self.tx, now=self.tx.now - MINUTE * minutes)

    def join(self, minutes, stack=1, priority=False):
        tx, numbers = self.ago(minutes), [next(self.numbers) for _ in range(stack)]
        seen = [PullSummary(n, _title(n), "author", sha_of("head", n), tx.now) for n in numbers]
        pulls.remember(tx, self.repo, seen)
        post = Post(Medium.COMMENT, numbers[-1], "", numbers[-1], "author", "@bot merge", "", tx.now)
        request = requests.create(
            tx,
            self.repo,
            "main",
            post,
            ghstack_folder=None,
            command=Merge(priority=priority),
            deadline=tx.now + timedelta(days=1),
        )
        changes = {n: Change(sha_of("base"), sha_of("head", n)) for n in numbers}
        requests.pin(tx, self.repo, request, tuple(Pin(n, change, tx.now) for n, change in changes.items()))
        requests.wait(tx, request, (in_the_queue(request.pull),), request.deadline)
        signed = Signature(Person("author", "author@example.com"), tx.now)
        landings = [Landing(n, Pick(c, _title(n), signed, signed), "", ()) for n, c in changes.items()]
        entry = queue_entries.add(tx, self.repo, request, landings, Needs())
        self.landings[entry.id] = landings
        return entry

    def candidate(self, entries, minutes, *, splits=None, apart=False, result=Result.RUNNING, ending=None):
        tx, parts = self.ago(minutes), []
        sha = base = sha_of("trunk")
        for entry in entries:
            made = [replace(x, sha=(sha := sha_of(sha, x.pull))) for x in self.landings[entry.id]]
            parts.append(Part(entry.id, tuple(made)))
        new = queue_candidates.add(tx, self.repo, "main", base, tuple(parts), Start((), splits, apart))
        conclusion = {Result.RUNNING: None, Result.RED: "failure"}.get(result, "success")
        reported = [CheckResult(sha, "ci", conclusion), CheckResult(sha, "optional", "failure")]
        checks.add(tx, self.repo, reported)
        state = {Result.RUNNING: RunState.RUNNING, Result.SEARCHING: RunState.FAILED}.get(result)
        suite_runs.create(tx, self.repo, Target(sha, sha, candidate=new.id), SUITE, state or RunState.PASSED)
        if result is Result.RUNNING:
            return new
        tx, blockers = self.ago(minutes - RUN_MINUTES), (FAILURE,) * (result is Result.RED)
        decided = replace(new, result=result, blockers=blockers, decided_at=tx.now, ending=ending)
        return queue_candidates.save(tx, self.repo, new, decided)

    def probe(self, candidate, depth, state):
        sha = candidate.parts[depth - 1].sha
        target = Target(sha, sha, candidate=candidate.id, only=(name_of_test(1),))
        suite_runs.create(self.tx, self.repo, target, SUITE, state)

    def leave(self, entry, how, candidate):
        tx = replace(self.tx, now=candidate.ended_at)
        queue_entries.end(tx, [entry.id], how)
        request = requests.get(tx, entry.request_id)
        if how is Exit.LANDED:
            requests.end(tx, request, RequestState.LANDED, f"Landed as {candidate.sha}.")
        else:
            requests.end(tx, request, RequestState.REFUSED, FAILURE.reason, rejection(candidate, entry, ()))


def _title(n):
    return f"[{AREAS[n % 7]}] {VERBS[n % 6]} {THINGS[n % 5]} {PLACES[n // 2 % 5]}"
