"""Small real repositories, described as dictionaries from path to content."""

import functools
import os
import re
import subprocess
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

import pygit2
from pygit2.enums import ObjectType

from stackland.core.repos.commits import Change, Person, Pick, Signature
from stackland.git.remote import Remote

ANN = Signature(Person("Ann", "ann@example.com"), datetime(2024, 5, 6, tzinfo=timezone(timedelta(hours=2))))
REGULAR, EXECUTABLE, SYMLINK, SUBMODULE = 0o100644, 0o100755, 0o120000, 0o160000


class File(NamedTuple):
    content: bytes
    mode: int = REGULAR


def numbered(name="line", count=20, **replaced):
    """Distinct lines; `_3="x"` replaces the fourth."""
    return "".join(replaced.get(f"_{number}", f"{name} {number}") + "\n" for number in range(count))


def pick(base, head, message="A change\n"):
    return Pick(Change(base, head), message, ANN, ANN)


def git(directory, *arguments, check=True):
    environment = {
        "PATH": os.environ["PATH"],
        "LC_ALL": "C",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        **{f"GIT_{role}_{part}": "x" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")},
    }
    command = ["git", "-c", "gc.auto=0", "-c", "maintenance.auto=false", *arguments]
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, check=check)


class Repo:
    def __init__(self, path):
        self.path = path
        self.remote = Remote(str(path), "unused-token")
        self.handle = pygit2.init_repository(str(path), bare=True)
        self._clock = 1_700_000_000

    def git(self, *arguments, check=True):
        return git(self.path, *arguments, check=check).stdout.decode().strip()

    def write(self, kind, raw):
        return str(self.handle.odb.write(kind, raw))

    def tree(self, files):
        records, directories = {}, {}
        for path, file in files.items():
            name, slash, rest = os.fsencode(path).partition(b"/")
            if slash:
                directories.setdefault(name, {})[rest] = file
                continue
            content, mode = file if isinstance(file, File) else File(file)
            sha = content if mode == SUBMODULE else self.write(ObjectType.BLOB, os.fsencode(content))
            records[name] = b"%o %s\0%s" % (mode, name, bytes.fromhex(sha))
        for name, inner in directories.items():
            records[name + b"/"] = b"40000 %s\0%s" % (name, bytes.fromhex(self.tree(inner)))
        return self.write(ObjectType.TREE, b"".join(records[key] for key in sorted(records)))

    def files(self, commit):
        def walk(tree, prefix):
            for entry in tree:
                if entry.type_str == "tree":
                    yield from walk(entry, prefix + entry.raw_name + b"/")
                else:
                    content = str(entry.id) if entry.filemode == SUBMODULE else entry.data
                    yield os.fsdecode(prefix + entry.raw_name), File(content, int(entry.filemode))

        return dict(walk(self.handle[commit].tree, b""))

    def tree_of(self, commit):
        return str(self.handle[commit].tree_id)

    def commit(self, files, *parents, time=None, message="Commit"):
        """A commit of exactly these files, or of the tree with this id."""
        self._clock += 1
        who = f"Ann <ann@example.com> {time or self._clock} +0000"
        lines = [
            f"tree {files if isinstance(files, str) else self.tree(files)}",
            *(f"parent {parent}" for parent in parents),
            f"author {who}\ncommitter {who}\n\n{message}\n",
        ]
        return self.write(ObjectType.COMMIT, "\n".join(lines).encode())

    def edit(self, parent, changes):
        """A commit on `parent` with these files changed; None deletes one."""
        files = {**self.files(parent), **changes}
        return self.commit({path: file for path, file in files.items() if file is not None}, parent)

    def set(self, ref, sha):
        self.git("update-ref", *([ref, sha] if sha else ["-d", ref]))

    def hook(self, name, script):
        file = self.path / "hooks" / name
        file.write_text(f"#!/bin/sh\n{script}\n")
        file.chmod(0o755)

    def cherry_pick(self, work_tree, onto, changes):
        """What real git does: the trees that it makes, then None, "empty" or the conflicted paths."""
        # A linked work tree has its own index, so the repository stays as bare as a mirror.
        self.git("worktree", "add", "--force", "--detach", str(work_tree), onto)
        here = functools.partial(git, work_tree)
        trees = []
        for change in changes:
            result = here("cherry-pick", self.commit(self.tree_of(change.head), change.base), check=False)
            if b"is now empty" in result.stderr:
                return trees, "empty"
            if result.returncode != 0:
                assert b"CONFLICT" in result.stdout, result.stderr
                listed = [
                    line.partition(b"\t")[2] for line in here("ls-files", "-uz").stdout.split(b"\0")[:-1]
                ]
                paths = {re.sub(rb"~(HEAD|[0-9a-f]+ \(Commit\))", b"", path) for path in listed}
                return trees, tuple(path.decode(errors="backslashreplace") for path in sorted(paths))
            trees.append(here("rev-parse", "HEAD^{tree}").stdout.decode().strip())
        return trees, None
