"""Sends a real `stackland serve` 1,000 webhooks a second, and times the acknowledgements and the backlog."""

import argparse
import contextlib
import hmac
import random
import socket
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import psutil
import sqlalchemy as sa
from pydantic_core import to_json

from fault_harness.cluster import open_cluster
from rig import BenchError, wait_for
from scale import load
from scale.site import JOBS, Hook, Site, open_site
from stackland.clock import system_clock
from stackland.settings import Settings
from stackland.store.db.database import Database
from stackland.store.jobs import deliveries, jobs
from stackland.store.schema import tables
from stackland.store.status import gauges
from stackland_sandbox.demo.bot import running_bot
from summary import pytest_log

SIZE = 25_000
TARGET_SECONDS = 0.1
FAILURES = 0.01
SHARED_FIELDS = ("repository", "sender", "installation", "organization")


@dataclass(frozen=True)
class Burst:
    guids: list[str]
    messages: list[load.Message]


def raise_webhooks(site: Site, heads: Sequence[str]) -> list[Hook]:
    """Every job of each push is queued, and then ends."""
    chance = random.Random(1)
    with site.intercepting() as hooks:
        running = [site.start_ci(head) for head in heads]
        for job in JOBS:
            for ci in running:
                site.end_job(ci, job, pytest_log("burst") if chance.random() < FAILURES else None)
    return [hook for hook in hooks if hook[0] in ("check_run", "workflow_run")]


def prepare(hooks: Sequence[Hook], secret: str) -> Burst:
    """The sandbox's payloads are smaller than GitHub's. Most of the filling is JSON of the same kind."""
    shared = {name: hooks[0][1][name] for name in SHARED_FIELDS}
    while len(to_json(shared)) < SIZE - 13_000:
        shared[f"repository_{len(shared)}"] = shared["repository"]
    while len(to_json(shared)) < SIZE - 6_000:
        shared[f"sender_{len(shared)}"] = shared["sender"]
    tail, chance = b"," + to_json(shared)[1:], random.Random(2)
    burst = Burst([str(uuid.uuid4()) for _ in hooks], [])
    for guid, (event, payload) in zip(burst.guids, hooks, strict=True):
        own = {name: value for name, value in payload.items() if name not in SHARED_FIELDS}
        room = max(0, SIZE - len(tail) - len(to_json(own)))
        body = to_json({**own, "note": chance.randbytes(room // 2).hex()})[:-1]
        head = (
            "POST /webhook HTTP/1.1\r\nHost: 127.0.0.1\r\nUser-Agent: GitHub-Hookshot/bench\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body) + len(tail)}\r\n"
            f"X-GitHub-Event: {event}\r\nX-GitHub-Delivery: {guid}\r\n"
            f"X-Hub-Signature-256: sha256={hmac.digest(secret.encode(), body + tail, 'sha256').hex()}\r\n\r\n"
        )
        burst.messages.append((head.encode() + body, tail))
    return burst


@contextlib.contextmanager
def serving(site: Site, folder: Path, *, scaled: bool) -> Iterator[Database]:
    env = site.sandbox.info["service_env"]
    with contextlib.ExitStack() as stack:
        if scaled:
            url = stack.enter_context(open_cluster(folder, env, workers=1, fsync=True)).database_url
        else:
            stack.enter_context(running_bot(site.sandbox.info, folder / "bot.log"))
            values = {name.removeprefix("STACKLAND_").lower(): value for name, value in env.items()}
            url = Settings(**values).database
        yield stack.enter_context(contextlib.closing(Database(url, system_clock)))


def cpu_seconds() -> float:
    """Of the bot's processes, with git, PostgreSQL and Redis. The generator is left out."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if "multiprocessing" not in " ".join(process.cmdline()):
                total += sum(process.cpu_times()[:4])
    return total


def percentiles(answers: load.Answers) -> tuple[float, float, float]:
    waits = sorted(answers.waits)
    return waits[len(waits) // 2], waits[len(waits) * 99 // 100], waits[-1]


def milliseconds(answers: load.Answers) -> str:
    return " | ".join(f"{seconds * 1000:.1f}" for seconds in percentiles(answers))


def measure(
    generator: ProcessPoolExecutor, name: str, count: int, rate: int, problems: list[str]
) -> tuple[str, Burst]:
    with (
        tempfile.TemporaryDirectory(prefix="stackland-bench-") as folder,
        open_site(Path(folder), system_clock) as site,
    ):
        env, trunk = site.sandbox.info["service_env"], site.seed()
        with serving(site, Path(folder), scaled=name == "PostgreSQL") as database:

            def quiet() -> bool:
                with database.read() as tx:
                    return site.sandbox.webhooks.idle() and not jobs.busy(tx)

            def backlog() -> int:
                with database.read() as tx:
                    return gauges.backlogs(tx)["deliveries"].size

            def drained() -> bool:
                with database.read() as tx:
                    return deliveries.waiting_since(tx) is None

            stacks = [site.new_stack(1) for _ in range(count // (2 * len(JOBS)) + 1)]
            for stack in stacks:
                site.push(stack, trunk)
            ready = time.monotonic() + 4  # their first summaries
            hooks = raise_webhooks(site, [stack.heads[0] for stack in stacks])[:count]
            burst = prepare(hooks, env["STACKLAND_WEBHOOK_SECRET"])
            wait_for("the bot to settle", lambda: time.monotonic() > ready and quiet(), pause=0.1)

            before = cpu_seconds()
            answers = generator.submit(load.send, int(env["STACKLAND_PORT"]), burst.messages, rate).result()
            ended, during, left = time.monotonic(), cpu_seconds(), backlog()
            # Another connection sees only what has been committed.
            with database.read() as tx:
                stored = set(tx.run(sa.select(tables.deliveries.c.guid)).scalars())
            wait_for("the backlog to drain", drained, pause=0.05)
            drain, after = time.monotonic() - ended, cpu_seconds()
            with database.read() as tx:
                webhooked = sa.select(sa.func.count()).where(~tables.check_results.c.read_afresh)
                results = tx.run(webhooked).scalar_one()

    acknowledged = [burst.guids[index] for index, status in answers.statuses.items() if status == 202]
    kept = len(stored.intersection(acknowledged))
    if not count == len(acknowledged) == kept == results:
        problems.append(
            f"{name}: {count} sent, {len(acknowledged)} acknowledged, {kept} stored, {results} read"
        )
    if percentiles(answers)[1] >= TARGET_SECONDS:
        problems.append(f"{name}: p99 is not under {TARGET_SECONDS * 1000:.0f} ms")
    row = (
        f"| {name} | {len(acknowledged) / answers.seconds:,.0f} | {milliseconds(answers)} "
        f"| {kept:,} of {len(acknowledged):,} | {left:,} | {drain:.1f} | {left / drain:,.0f} "
        f"| {(during - before) / count * 1000:.2f} | {(after - before) / count * 1000:.2f} |"
    )
    return row, burst


def measure_nothing(generator: ProcessPoolExecutor, burst: Burst, rate: int) -> str:
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        port = listener.getsockname()[1]
        server = get_context("spawn").Process(target=load.serve_nothing, args=(listener,))
        server.start()
        try:
            generator.submit(load.send, port, burst.messages[:100], None).result()  # it has started
            paced = generator.submit(load.send, port, burst.messages[: 3 * rate], rate).result()
            flat_out = generator.submit(load.send, port, burst.messages, None).result()
        finally:
            server.kill()
            server.join()
    if {*paced.statuses.values(), *flat_out.statuses.values()} != {202}:
        raise BenchError("the empty endpoint did not answer")
    return (
        f"| Empty endpoint | {len(paced.waits) / paced.seconds:,.0f} | {milliseconds(paced)} "
        "| | | | | | |\n\n"
        f"Flat out, the empty endpoint takes {len(flat_out.waits) / flat_out.seconds:,.0f} a second."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("SQLite", "PostgreSQL"))
    parser.add_argument("--rate", type=int, default=1000, help="webhooks a second")
    parser.add_argument("--seconds", type=int, default=10)
    options = parser.parse_args()
    if min(options.rate, options.seconds) < 1:
        parser.error("--rate and --seconds must be at least 1")

    started, count = time.monotonic(), options.rate * options.seconds
    problems: list[str] = []
    print(
        "| | Answers a second | p50 ms | p99 ms | Worst ms | Stored | Backlog at the end | Drained in s "
        "| Drained a second | CPU ms each, in the burst | With the drain |\n|---" + "|--:" * 10 + "|"
    )
    with ProcessPoolExecutor(1, get_context("spawn")) as generator:
        for name in [options.only] if options.only else ["SQLite", "PostgreSQL"]:
            row, burst = measure(generator, name, count, options.rate, problems)
            print(row, flush=True)
        print(measure_nothing(generator, burst, options.rate))
    sizes = [len(own.partition(b"\r\n\r\n")[2]) + len(tail) for own, tail in burst.messages]
    print(f"{count:,} webhooks of {min(sizes):,} to {max(sizes):,} bytes.")
    print(f"\nTook {time.monotonic() - started:.0f} s.", file=sys.stderr)
    if problems:
        sys.exit("\n".join(f"Missed: {each}" for each in problems))


if __name__ == "__main__":
    main()
