from datetime import UTC, datetime

import pygit2
import pytest

from stackland.core.repos.commits import Person, Signature
from stackland.git.commit_format import format_commit, parse_commit
from stackland.settings import SettingsError, load_settings
from stackland.signing import load_signing_key
from tests.support.signing import is_signed_by, make_key

SOMEONE = Signature(Person("Zoë", "zoe@example.com"), datetime(2030, 1, 1, tzinfo=UTC))
MESSAGE = "Title\n\n gpgsig and\n\nmore ✓\n"


@pytest.mark.parametrize(
    "options",
    ["-t ed25519", "-t rsa -b 2048", "-t rsa -b 2048 -m PEM", "-t ecdsa -b 256", "-t ecdsa -b 521"],
)
def test_git_accepts_the_signature_and_it_is_the_same_each_time(tmp_path, options):
    key, repository = make_key(tmp_path, *options.split()), pygit2.init_repository(tmp_path / "git", True)
    tree = str(repository.TreeBuilder().write())
    settings = str(key), key.read_text(), key.read_text().replace("\n", "\\n")

    (raw,) = {format_commit(tree, [], SOMEONE, SOMEONE, MESSAGE, load_signing_key(s).sign) for s in settings}

    signed, altered = (
        str(repository.odb.write(pygit2.enums.ObjectType.COMMIT, data)) for data in (raw, raw + b"x")
    )
    assert is_signed_by(key, repository.path, signed)
    assert not is_signed_by(key, repository.path, altered)
    assert parse_commit(signed, raw).message == MESSAGE


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (lambda folder: make_key(folder, passphrase="a secret"), "is encrypted"),
        (lambda folder: make_key(folder, "-t", "ecdsa", "-m", "PEM", passphrase="a secret"), "is encrypted"),
        (lambda folder: make_key(folder, "-t", "rsa", "-b", "1024"), "under 2048 bits"),
        (lambda folder: make_key(folder).with_suffix(".pub"), "is a public key"),
        (lambda folder: make_key(folder).with_suffix(".pub").read_text(), "is a public key"),
        (lambda folder: make_key(folder).read_text()[:200], "is not an SSH private key"),
        (lambda folder: folder / "absent", "No such file"),
    ],
)
def test_a_key_that_cannot_sign_is_refused_at_the_start(tmp_path, monkeypatch, setting, cause):
    value = str(setting(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name, text in {
        "WEBHOOK_SECRET": "x",
        "APP_ID": "1",
        "PRIVATE_KEY": "x",
        "SIGNING_KEY": value,
    }.items():
        monkeypatch.setenv(f"STACKLAND_{name}", text)

    with pytest.raises(SettingsError, match=f"^STACKLAND_SIGNING_KEY: .*{cause}") as refusal:
        load_settings()

    assert value not in str(refusal.value)
