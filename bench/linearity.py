"""Checks that ten times the stack, or ten times the red checks, costs the bot at most twelve times the CPU.

Pull requests open, and checks fail, one a second on the bot's clock. That is slow enough for the bot to
react to each, which is the costly case.
"""

import argparse
import itertools
import os
import string
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context

from growth import hold_timers
from rig import UNPACED
from scale.cpu import CpuTime
from scale.site import JOBS
from scale.stepped import Stepped, stepped_bot
from stackland.core.jobs import JobKind
from stackland.core.stacks.layers import MAX_STACK
from summary import MARKER, pytest_log

ROOM = 1.2
# Long enough for every summary's last edit, and short of the bot's first look for lost webhooks.
TAIL_SECONDS = 180
# Without digits, which read as shard numbers.
NAMES = ["job" + "".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=3)]


@dataclass
class Cost:
    cpu: CpuTime = field(default_factory=CpuTime)
    summary_jobs: int = 0
    problems: list[str] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return self.cpu.own + self.cpu.git

    def wait(self, bot: Stepped, seconds: float) -> None:
        before = len(bot.turns)
        with self.cpu.counting():
            bot.wait(seconds)
        self.summary_jobs += sum(turn.kind is JobKind.SUMMARY for turn in bot.turns[before:])


@contextmanager
def warm_bot() -> Iterator[Stepped]:
    """Its first clone and other one-off costs are paid, since they would make the ratio look better."""
    with stepped_bot(datetime.now(UTC).replace(microsecond=0), trunk_commits=20) as (bot, _):
        site, stack = bot.site, bot.site.new_stack(2)
        site.push(stack, site.tip())
        site.end_job(site.start_ci(stack.heads[0], JOBS[:1]), JOBS[0], pytest_log("first", 200))
        bot.wait(30)
        hold_timers(bot, timedelta(days=1))
        yield bot


def summary_of(bot: Stepped, number: int) -> str:
    comments = bot.site.apis["author"].get(f"issues/{number}/comments")
    return "".join(comment["body"] for comment in comments if comment["body"].startswith(MARKER))


def submit_and_merge(depth: int) -> dict[str, Cost]:
    submitting, merging = Cost(), Cost()
    with warm_bot() as bot:
        site, stack = bot.site, bot.site.new_stack(depth)
        site.push(stack, site.tip(), pause=lambda: submitting.wait(bot, 1))
        submitting.wait(bot, max(TAIL_SECONDS, 2 * depth))
        for number in stack.numbers:
            if summary_of(bot, number).count("no checks yet |") != depth:
                submitting.problems.append(f"the summary of #{number} does not show the whole stack")

        site.approve(stack)
        for head in stack.heads:
            site.end_job(site.start_ci(head, JOBS[:1]), JOBS[0])
        bot.deliver()
        site.comment(stack.numbers[-1], "@bot merge")
        with merging.cpu.counting():
            bot.settle(without=JobKind.SUMMARY)
        if len(site.landed()) != depth:
            merging.problems.append("the stack did not land while its summaries were held back")
        merging.problems += bot.faults()
    return {"Submitting a stack": submitting, "Merging it, with summaries held back": merging}


def fail_checks(count: int) -> dict[str, Cost]:
    """Each job has a name of its own and passes on the merge base, so each needs a comparison of its own."""
    cost, names = Cost(), NAMES[:count]
    with warm_bot() as bot:
        site, sandbox, pull = bot.site, bot.site.sandbox, bot.site.new_stack(1)
        site.push(pull, site.tip())
        on_trunk = sandbox.start_workflow_run(site.repo, site.tip(), "pull", event="push")
        on_pull = sandbox.start_workflow_run(site.repo, pull.heads[0], "pull", event="pull_request")
        for name in names:
            sandbox.set_job(on_trunk, name, conclusion="success")
            sandbox.set_job(on_pull, name, "queued")
        sandbox.finish_workflow_run(on_trunk, "success")
        bot.wait(30)

        for name in names:
            sandbox.set_job(on_pull, name, conclusion="failure", log=pytest_log(name, 2000))
            cost.wait(bot, 1)
        sandbox.finish_workflow_run(on_pull, "failure")
        cost.wait(bot, max(TAIL_SECONDS, count / 5))
        if f" {count} New Failures\n" not in summary_of(bot, pull.numbers[0]):
            cost.problems.append(f"the summary does not show {count} new failures")
        cost.problems += bot.faults()
    return {"Red checks on a pull request": cost}


def compare(measure: Callable[[int], dict[str, Cost]], few: int, many: int) -> list[str]:
    """Prints a row for each cost, and returns the misses."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        smaller, larger = pool.map(measure, (few, many))
    misses = []
    for name, small in smaller.items():
        large = larger[name]
        ratio = large.seconds / small.seconds
        print(
            f"| {name} | {few} → {many} | {small.summary_jobs} → {large.summary_jobs} "
            f"| {small.seconds:.2f} → {large.seconds:.2f} | {ratio:.1f} |",
            flush=True,
        )
        misses += [f"{name}: {problem}" for problem in small.problems + large.problems]
        if ratio > ROOM * many / few:
            misses.append(f"{name}: {ratio:.1f} times the CPU for {many / few:g} times the size")
    return misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", type=int, default=10, help="pull requests in the smaller stack")
    parser.add_argument("--red-checks", type=int, default=60, help="in the smaller case")
    parser.add_argument("--times", type=int, default=10, help="how much larger the larger cases are")
    options = parser.parse_args()
    if min(options.stack, options.red_checks, options.times) < 2:
        parser.error("--stack, --red-checks and --times must each be at least 2")
    if options.stack * options.times > MAX_STACK or options.red_checks * options.times > len(NAMES):
        parser.error(f"the larger cases can have {MAX_STACK} pull requests and {len(NAMES):,} checks at most")

    os.environ.update(UNPACED)
    print("| Case | Size | Summary jobs | The bot's CPU seconds, with git | Ratio |\n|---|--:|--:|--:|--:|")
    misses = compare(submit_and_merge, options.stack, options.stack * options.times)
    misses += compare(fail_checks, options.red_checks, options.red_checks * options.times)
    if misses:
        sys.exit("\n".join(f"Missed: {each}" for each in misses))


if __name__ == "__main__":
    main()
