import pytest

from stackland.github.transport import Transport
from stackland.settings import SettingsError, load_runner_settings, load_settings

ENV = "STACKLAND_WEBHOOK_SECRET=hunter2\nSTACKLAND_APP_ID=7\nSTACKLAND_PRIVATE_KEY=line\\nline\n"
RUNNER_ENV = (
    "STACKLAND_BROKER_URL=redis://127.0.0.1\n"
    "STACKLAND_SERVICE_URL=http://127.0.0.1:8000/\n"
    "STACKLAND_RUNNER_TOKEN=hunter2-hunter2-hunter2\n"
)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, encoding="utf-8", *, runner_flags=None):
        (tmp_path / ".env").write_bytes(text.encode(encoding))
        return load_settings() if runner_flags is None else load_runner_settings(runner_flags)

    return load


@pytest.mark.parametrize(
    ("site", "rest", "graphql"),
    [
        ("", "https://api.github.com", "https://api.github.com/graphql"),
        ("https://example.ghe.com", "https://api.example.ghe.com", "https://api.example.ghe.com/graphql"),
        ("https://git.example.com/", "https://git.example.com/api/v3", "https://git.example.com/api/graphql"),
    ],
)
def test_the_api_addresses_follow_from_the_site(load, site, rest, graphql):
    settings = load(f"{ENV}STACKLAND_GITHUB_URL={site}\n")

    assert (settings.api_url, Transport(settings.api_url, None).graphql_url) == (rest, graphql)


def test_sign_in_needs_all_of_its_settings(load):
    with pytest.raises(SettingsError, match="STACKLAND_CLIENT_SECRET"):
        load(f"{ENV}STACKLAND_CLIENT_ID=Iv23\n")
    with pytest.raises(SettingsError, match="STACKLAND_PUBLIC_URL"):
        load(f"{ENV}STACKLAND_CLIENT_ID=Iv23\nSTACKLAND_CLIENT_SECRET=hunter2\n")


def test_browsers_go_to_the_same_github_unless_told_otherwise(load):
    site = f"{ENV}STACKLAND_GITHUB_URL=https://git.internal\n"

    assert load(site).browser_url == "https://git.internal"
    assert load(f"{site}STACKLAND_BROWSER_URL=https://git.example/\n").browser_url == "https://git.example"


def test_a_file_saved_on_windows_reads_like_a_clean_one(load):
    assert load(ENV.replace("\n", "\r\n"), "utf-8-sig") == load(ENV)


def test_a_file_in_another_encoding_is_named(load):
    with pytest.raises(SettingsError, match="not UTF-8 text"):
        load(ENV, "utf-16")


def test_a_key_on_one_line_gets_its_line_ends_back(load):
    assert load(ENV).read_private_key() == b"line\nline"


def test_the_environment_outranks_the_file(load, monkeypatch):
    monkeypatch.setenv("STACKLAND_APP_ID", "8")

    assert load(ENV).app_id == 8


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("STACKLAND_WEBHOOK_SECRET=", "STACKLAND_WEBHOOK_SECRET is not set"),
        ("STACKLAND_WEBHOOK_SECRET=' '", "STACKLAND_WEBHOOK_SECRET: is blank"),
        ("STACKLAND_PRIVATE_KEY=", "STACKLAND_PRIVATE_KEY_FILE"),
        ("STACKLAND_PORT=hunter2", "STACKLAND_PORT"),
        (
            "STACKLAND_GITHUB_URL=https://me:hunter2@example.com",
            "STACKLAND_GITHUB_URL: must not hold credentials",
        ),
        ("STACKLAND_BROKER_URL=hunter2", "STACKLAND_BROKER_URL"),
        ("STACKLAND_PORT: 'hunter2", ".env, line 4"),
        ("STACKLAND_DATABSE_URL=hunter2", "Did you mean STACKLAND_DATABASE_URL"),
        ("STACKLAND_SERVCE_URL=hunter2", "Did you mean STACKLAND_SERVICE_URL"),
        ("STACKLAND_RUNNER_TOKEN=hunter2", "STACKLAND_RUNNER_TOKEN: must be at least 16"),
        ("STACKLAND_RUNNER_TOKEN='hunter2 hunter2 hunter2'", "STACKLAND_RUNNER_TOKEN: .* no spaces"),
        ("STACKLAND_RUNNER_NAME=../hunter2", "STACKLAND_RUNNER_NAME"),
        ("STACKLAND_RUNNER_GPUS=0,hunter2", "STACKLAND_RUNNER_GPUS: must be nvidia-smi's indices"),
        ("STACKLAND_RUNNER_MOUNTS=.,hunter2", "STACKLAND_RUNNER_MOUNTS: path 2 of 2 does not exist"),
    ],
)
def test_a_mistake_is_named_and_no_value_is_shown(load, line, message):
    with pytest.raises(SettingsError, match=message) as raised:
        load(f"{ENV}{line}\n")

    assert "hunter2" not in str(raised.value)


def test_a_runner_needs_only_the_broker_the_service_and_the_token(load):
    with pytest.raises(SettingsError) as raised:
        load("", runner_flags={})
    settings = load(RUNNER_ENV, runner_flags={})

    assert str(raised.value).splitlines() == [
        f"STACKLAND_{name} is not set" for name in ("BROKER_URL", "SERVICE_URL", "RUNNER_TOKEN")
    ]
    assert not settings.allow_unisolated
    assert "hunter2" not in repr(settings)


def test_one_file_serves_both_the_service_and_a_runner(load, tmp_path):
    text = f"{ENV}{RUNNER_ENV}STACKLAND_RUNNER_GPUS=1, 0\nSTACKLAND_RUNNER_MOUNTS=.env, {tmp_path}\n"

    for settings in (load(text), load(text, runner_flags={})):
        assert (settings.runner_gpus, settings.runner_mounts) == ((0, 1), (tmp_path / ".env", tmp_path))


def test_a_flag_outranks_the_environment_and_is_named_in_its_error(load, monkeypatch):
    monkeypatch.setenv("STACKLAND_RUNNER_GPUS", "3")

    assert load(RUNNER_ENV, runner_flags={"runner_gpus": None}).runner_gpus == (3,)
    assert load(RUNNER_ENV, runner_flags={"runner_gpus": "none"}).runner_gpus == ()
    with pytest.raises(SettingsError, match=r"^--gpus: "):
        load(RUNNER_ENV, runner_flags={"runner_gpus": "all"})
