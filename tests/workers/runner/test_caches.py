import itertools
import os
from dataclasses import replace

import pytest

from stackland_workers.runner.caches import Caches, Scope

TRUNK = Scope(1, "compile", "digest", None)
PULL, OTHER_PULL = replace(TRUNK, pull=7), replace(TRUNK, pull=8)


class Shards:
    def __init__(self, folder, trash):
        self._folder = folder
        self._trash = trash
        self._numbers = itertools.count()
        self.caches = None
        self.restart()

    def restart(self):
        if self.caches:
            self.caches.close()
        self.caches = Caches(self._folder / "caches", 1, self._trash)
        self.caches.start()

    def start(self, scope):
        return self.caches.copy(scope, self._folder / f"shard-{next(self._numbers)}")

    def run(self, scope, **files):
        copy = self.start(scope)
        for name, text in files.items():
            (copy.path / name).write_text(text)
        self.caches.save(copy)

    def sees(self, scope):
        return {path.name: path.read_text() for path in self.start(scope).path.rglob("*") if path.is_file()}


@pytest.fixture
def shards(tmp_path, trash):
    shards = Shards(tmp_path, trash)
    yield shards
    shards.caches.close()


def test_a_pull_starts_from_the_trunks_cache_and_changes_only_its_own(shards):
    shards.run(TRUNK, kernel="sound", header="h")

    shards.run(PULL, kernel="poisoned")

    assert shards.sees(PULL) == {"kernel": "poisoned", "header": "h"}
    assert shards.sees(TRUNK) == shards.sees(OTHER_PULL) == {"kernel": "sound", "header": "h"}


@pytest.mark.parametrize("difference", [{"repo_id": 2}, {"suite": "fsdp"}, {"environment": "newer"}])
def test_other_repositories_suites_and_environments_start_cold(shards, difference):
    shards.run(TRUNK, kernel="k")

    assert shards.sees(TRUNK)
    assert shards.sees(replace(TRUNK, **difference)) == {}


def test_shards_that_ran_together_both_add_to_the_cache(shards):
    copies = {name: shards.start(TRUNK) for name in ("first", "second")}

    for name, copy in copies.items():
        (copy.path / "inductor").mkdir()
        (copy.path / "inductor" / name).write_text("k")
        (copy.path / "both").write_text(name)
        shards.caches.save(copy)

    assert shards.sees(TRUNK) == {"first": "k", "second": "k", "both": "second"}


def test_links_are_never_followed_and_odd_files_are_dropped(shards, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir(0o750)
    (outside / "secret").write_text("hunter2")
    honest, odd = shards.start(PULL), shards.start(PULL)
    (honest.path / "inductor").mkdir()
    (honest.path / "inductor/kernel").touch()
    (odd.path / "inductor").symlink_to(outside)
    (odd.path / "secret").symlink_to(outside / "secret")
    (odd.path / "locked").touch(0)
    os.mkfifo(odd.path / "pipe")

    shards.caches.save(honest)
    shards.caches.save(odd)

    links = {path.name: path.is_symlink() for path in shards.start(PULL).path.iterdir()}
    assert links == {"inductor": True, "secret": True, "locked": False}
    assert (list(outside.iterdir()), outside.stat().st_mode & 0o777) == ([outside / "secret"], 0o750)


def test_the_least_recently_used_goes_first_even_across_a_restart(shards):
    first, second, third = (replace(TRUNK, suite=name) for name in "abc")
    for scope in (first, second):
        shards.run(scope, kernel="k" * 400_000)
        shards.sees(scope)
    for _ in range(10):  # past a tick of the file system's clock
        shards.sees(first)
    shards.restart()

    shards.run(third, kernel="k" * 400_000)

    assert [bool(shards.sees(scope)) for scope in (third, second, first)] == [True, False, True]


def test_one_that_is_too_large_is_dropped_and_evicts_nothing(shards):
    shards.run(TRUNK, kernel="k")
    copy = shards.start(PULL)
    with (copy.path / "sparse").open("wb") as file:
        file.truncate(2**30)

    shards.caches.save(copy)

    assert shards.sees(PULL) == {"kernel": "k"}


def test_a_cache_is_not_copied_where_it_does_not_fit(shards, tmp_path):
    shards.run(TRUNK, kernel="x" * 50_000)

    assert list(shards.caches.copy(TRUNK, tmp_path / "cramped", room=40_000).path.iterdir()) == []
    assert list(shards.sees(TRUNK)) == ["kernel"]
