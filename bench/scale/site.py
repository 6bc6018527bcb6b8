"""A repository on the sandbox, the people who push to it, and its CI."""

import itertools
import string
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pygit2
from pygit2.enums import FileMode

from stackland.github.needs import EVENTS
from stackland_sandbox.actors import Api
from stackland_sandbox.behaviour import events
from stackland_sandbox.server import Sandbox

RULES = "- name: All\n  patterns: ['*']\n  approved_by: [reviewer]\n  mandatory_checks_name: [pull]\n"
# 200 jobs: five workflows, each with eight kinds of job in five shards.
WORKFLOW_OF = {
    f"{workflow}-{kind} (default, {shard}, 5, linux)": workflow
    for workflow in ("pull", "trunk", "inductor", "distributed", "rocm")
    for kind in string.ascii_lowercase[:8]
    for shard in range(1, 6)
}
JOBS = list(WORKFLOW_OF)

Hook = tuple[str, dict[str, Any]]


@dataclass(eq=False)
class Stack:
    """One pull request is a plain one. More are laid out as ghstack does."""

    name: int
    depth: int
    numbers: list[int] = field(default_factory=list)
    heads: list[str] = field(default_factory=list)
    bases: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Ci:
    sha: str
    runs: dict[str, int]
    left: dict[str, int]
    failed: set[str] = field(default_factory=set)


class Site:
    def __init__(self, sandbox: Sandbox, apis: Mapping[str, Api], clock: Callable[[], datetime]) -> None:
        self.sandbox, self.apis, self._clock = sandbox, apis, clock
        self.repo: str = sandbox.info["repo"]
        self._git = pygit2.Repository(str(sandbox.git_dir(self.repo)))
        self._serial = itertools.count(1)

    @contextmanager
    def intercepting(self) -> Iterator[deque[Hook]]:
        """Collects the webhooks that the App subscribes to, in place of sending any."""
        hooks: deque[Hook] = deque()

        def collect(event: str, payload: dict[str, Any]) -> None:
            if event in EVENTS:
                hooks.append((event, payload))

        # The App does not subscribe to `workflow_job`, whose payloads take long to build.
        with (
            patch.object(self.sandbox.webhooks, "emit", collect),
            patch.object(events, "workflow_job", lambda *_: None),
        ):
            yield hooks

    def seed(self, commits: int = 1) -> str:
        tree = self._with(self._git.TreeBuilder().write(), ".github/merge_rules.yaml", RULES)
        tip = self._commit(tree, [], "Start")
        self._git.references.create("refs/heads/main", tip)  # the API refuses an empty repository
        for _ in range(commits):
            tip = self._commit(tree, [tip], f"Carry on {next(self._serial)}")
        self._move("main", tip)
        return tip

    def tip(self) -> str:
        return str(self._git.references["refs/heads/main"].target)

    def landed(self) -> list[int]:
        """The pull request of each landing on the trunk."""
        subjects = (commit.message.partition("\n")[0] for commit in self._git.walk(self.tip()))
        return [int(subject.rpartition("(#")[2][:-1]) for subject in subjects if subject.endswith(")")]

    def push_to_trunk(self) -> None:
        tip, note = self.tip(), f"Note {next(self._serial)}"
        self._move("main", self._commit(self._with(self._tree(tip), "notes.txt", note), [tip], note))

    def pack_refs(self) -> None:
        """As a server's upkeep does."""
        self._git.references.compress()

    def new_stack(self, depth: int) -> Stack:
        return Stack(next(self._serial), depth)

    def push(self, stack: Stack, fork: str, pause: Callable[[], None] = lambda: None) -> None:
        """Opens the stack on the trunk's commit `fork`, or rebases and amends all of it.

        It pauses after each pull request. As with ghstack, the `orig` branches come last.
        """
        tree, orig, origs = self._tree(fork), fork, {}
        old_bases, old_heads = stack.bases, stack.heads
        stack.bases, stack.heads = [], []
        for layer in range(stack.depth):
            title, before = f"Change {stack.name}.{layer}", tree
            tree = self._with(
                tree, f"src/{stack.name % 30}/{stack.name}_{layer}.py", f"{next(self._serial)}\n"
            )
            if stack.depth == 1:
                head_ref, base_ref, head = f"topic-{stack.name}", "main", self._commit(tree, [fork], title)
            else:
                folder = f"gh/author/{stack.name * 10 + layer}"
                head_ref, base_ref = f"{folder}/head", f"{folder}/base"
                base = self._commit(before, [*old_bases[layer : layer + 1], fork], "[ghstack-poisoned]")
                head = self._commit(tree, [*old_heads[layer : layer + 1], base], "[ghstack-poisoned]")
                stack.bases.append(base)
                self._move(base_ref, base)
            stack.heads.append(head)
            self._move(head_ref, head)
            if not old_heads:
                body = "Stack from [ghstack](https://github.com/ezyang/ghstack):" if stack.bases else ""
                made = self.apis["author"].post("pulls", title=title, body=body, head=head_ref, base=base_ref)
                stack.numbers.append(made["number"])
            if stack.bases:
                url = f"{self.sandbox.info['web_url']}/{self.repo}/pull/{stack.numbers[layer]}"
                orig = self._commit(
                    tree, [orig], f"{title}\n\nghstack-source-id: {tree}\nPull-Request: {url}"
                )
                origs[head_ref.replace("/head", "/orig")] = orig
            pause()
        for branch, sha in origs.items():
            self._move(branch, sha)

    def approve(self, stack: Stack) -> None:
        for number in stack.numbers:
            self.apis["reviewer"].post(f"pulls/{number}/reviews", event="APPROVE")

    def comment(self, number: int, body: str) -> None:
        self.apis["author"].post(f"issues/{number}/comments", body=body)

    def start_ci(self, sha: str, jobs: list[str] = JOBS, event: str = "pull_request") -> Ci:
        names = [WORKFLOW_OF[job] for job in jobs]
        runs = {
            name: self.sandbox.start_workflow_run(self.repo, sha, name, event=event)
            for name in dict.fromkeys(names)
        }
        for job in jobs:
            self.sandbox.set_job(runs[WORKFLOW_OF[job]], job, "queued")
        return Ci(sha, runs, {name: names.count(name) for name in runs})

    def end_job(self, ci: Ci, job: str, failure_log: str | None = None) -> None:
        workflow = WORKFLOW_OF[job]
        conclusion = "failure" if failure_log else "success"
        self.sandbox.set_job(ci.runs[workflow], job, conclusion=conclusion, log=failure_log)
        ci.left[workflow] -= 1
        if failure_log:
            ci.failed.add(workflow)
        if not ci.left[workflow]:
            self.sandbox.finish_workflow_run(
                ci.runs[workflow], "failure" if workflow in ci.failed else "success"
            )

    def _move(self, branch: str, sha: str) -> None:
        """The objects are in the server's repository already, so this is a push without its transfer."""
        if f"refs/heads/{branch}" in self._git.references:
            self.apis["author"].patch(f"git/refs/heads/{branch}", sha=sha, force=True)
        else:
            self.apis["author"].post("git/refs", ref=f"refs/heads/{branch}", sha=sha)

    def _tree(self, sha: str) -> pygit2.Oid:
        return self._git[sha].peel(pygit2.Tree).id

    def _commit(self, tree: pygit2.Oid, parents: list[str], message: str) -> str:
        author = pygit2.Signature("author", "author@example.com", int(self._clock().timestamp()), 0)
        ids = [pygit2.Oid(hex=sha) for sha in parents]
        return str(self._git.create_commit(None, author, author, f"{message}\n", tree, ids))

    def _with(self, tree: pygit2.Oid, path: str, text: str) -> pygit2.Oid:
        name, _, rest = path.partition("/")
        builder = self._git.TreeBuilder(self._git[tree].peel(pygit2.Tree))
        if rest:
            inner = builder.get(name)
            below = self._git.TreeBuilder().write() if inner is None else inner.id
            builder.insert(name, self._with(below, rest, text), FileMode.TREE)
        else:
            builder.insert(name, self._git.create_blob(text.encode()), FileMode.BLOB)
        return builder.write()


@contextmanager
def open_site(folder: Path, clock: Callable[[], datetime]) -> Iterator[Site]:
    with ExitStack() as stack:
        sandbox = stack.enter_context(Sandbox(folder, clock=clock))
        apis = {
            login: stack.enter_context(Api(sandbox.info, sandbox.info["tokens"][login]))
            for login in ("author", "reviewer")
        }
        yield Site(sandbox, apis, clock)
