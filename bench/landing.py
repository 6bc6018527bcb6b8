"""Times `@bot merge`, from the comment to the moved trunk, beside the floor and PyTorch's method.

The stacks have the branches and trailers of ghstack's classic mode, but are written straight into git:
the real ghstack is too slow for hundreds of pull requests in so large a repository.
"""

import argparse
import os
import platform
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from calls import Cost, cost_of
from contenders import Bot, CloneAndPick, Contender, Floor
from rig import UNPACED, Rig, open_rig
from stackland_sandbox.demo.bot import running_bot

LATENCY = 0.1
SLOWED_RUNS = 5  # the bot's timed jobs make calls too, and can fall into any one run


@dataclass
class Results:
    """For one size of stack. Times are by the contender's trunk."""

    seconds: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    costs: list[Cost] = field(default_factory=list)

    def take(self, contender: Contender, size: int, run: int) -> None:
        began = time.monotonic()
        span = contender.measure(size, run)
        self.seconds[contender.trunk].append(span.seconds)
        if isinstance(contender, Bot):
            self.costs.append(cost_of(contender.rig.calls_since(began), span))
        print(
            f"  {size:>3} PRs, run {run + 1}, {type(contender).__name__}: {span.seconds:.3f} s",
            file=sys.stderr,
        )

    def median(self, trunk: str) -> float:
        return statistics.median(self.seconds[trunk])

    def summary(self, trunk: str) -> str:
        if not (times := self.seconds[trunk]):
            return "not run"
        return f"{self.median(trunk):.2f} ({min(times):.2f}–{max(times):.2f})"


def race(contenders: Sequence[Contender], sizes: Sequence[int], runs: range) -> dict[int, Results]:
    results = {size: Results() for size in sizes}
    for run in runs:
        for size in sizes:
            # Each takes every place in the order in turn.
            for place in range(len(contenders)):
                results[size].take(contenders[(run + place) % len(contenders)], size, run)
    return results


def report(rig: Rig, timed: dict[int, Results], slowed: dict[int, Results], runs: int) -> None:
    print(
        f"\n{len(rig.repository.paths):,} files, {rig.repository.size / 1e6:.0f} MB; {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, {rig.checkout.git('--version')}\n\n"
        f"Seconds until the trunk moved: median (range) of {runs} interleaved runs.\n\n"
        "| PRs | Stackland | Floor | Times the floor | Clone, cherry-pick, push "
        "| Calls before the push | After |\n"
        "|--:|--:|--:|--:|--:|--:|--:|"
    )
    for size, results in timed.items():
        print(
            f"| {size} | {results.summary(Bot.trunk)} | {results.summary(Floor.trunk)} "
            f"| {results.median(Bot.trunk) / results.median(Floor.trunk):.1f} "
            f"| {results.summary(CloneAndPick.trunk)} "
            f"| {statistics.median_low(cost.before_push for cost in results.costs)} "
            f"| {statistics.median_low(cost.after_push for cost in results.costs)} |"
        )
    print(
        f"\nWith {LATENCY * 1000:.0f} ms added to each API call: median (range) of {SLOWED_RUNS} runs.\n"
        "A chain is calls made one after another before the push.\n"
        "It includes reactions, labels and comments that the push does not wait for.\n\n"
        "| PRs | Seconds | Longest chain | Longest chain of reads | Calls before the push | After |\n"
        "|--:|--:|--:|--:|--:|--:|"
    )
    for size, results in slowed.items():
        counts = [
            (cost.chain, cost.chain_of_reads, cost.before_push, cost.after_push) for cost in results.costs
        ]
        cells = [
            f"{statistics.median_low(each)} ({min(each)}–{max(each)})" for each in zip(*counts, strict=True)
        ]
        print(f"| {size} | {results.summary(Bot.trunk)} | {' | '.join(cells)} |")
    if early := sum(cost.early_fetches for results in timed.values() for cost in results.costs):
        print(
            f"\nThe bot followed the trunk ahead of the commands ({early} git requests in all),\n"
            "while the floor fetches it on the clock. Neither mirror had seen the stack."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sizes", type=_count, nargs="+", default=[1, 10, 50], help="pull requests per stack"
    )
    parser.add_argument("--runs", type=_count, default=9, help="runs per size and contender")
    parser.add_argument("--files", type=_count, default=20_000, help="files in the repository")
    parser.add_argument("--no-clone", action="store_true", help="leave out PyTorch's method, the slow part")
    options = parser.parse_args()
    if options.files < 5:
        parser.error("--files must be at least 5")

    started = time.monotonic()
    print(f"Generating {options.files:,} files", file=sys.stderr)
    with open_rig(options.files) as rig, running_bot(rig.sandbox.info, rig.bot_log, UNPACED):
        bot, floor = Bot(rig), Floor(rig)
        print("Warming the mirrors", file=sys.stderr)
        # The floor goes first, or its branch at the root would put the target of the first stack in doubt.
        for contender in (floor, bot):
            contender.measure(1, run=-1)
        contenders = [bot, floor] if options.no_clone else [bot, floor, CloneAndPick(rig)]
        timed = race(contenders, options.sizes, range(options.runs))
        bot.latency = LATENCY
        slowed = race([bot], options.sizes, range(options.runs, options.runs + SLOWED_RUNS))
        report(rig, timed, slowed, options.runs)
    print(f"\nTook {time.monotonic() - started:.0f} s.", file=sys.stderr)


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


if __name__ == "__main__":
    main()
