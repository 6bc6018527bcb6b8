"""`stackland setup`, as its own process, with the test as the browser."""

import base64
import html
import inspect
import json
import re
import shutil
import ssl
import stat
import subprocess
import sys
from contextlib import closing, contextmanager

import httpx
import pytest
from dotenv import dotenv_values
from typer.testing import CliRunner

from stackland.cli import app
from stackland.cli.doctor.report import examine
from stackland.cli.setup import flow
from stackland.core.doctor.diagnosis import Level
from stackland.github import manifest, needs
from stackland.github.errors import Declined
from stackland.github.events import parse_event
from stackland.github.transport import Transport
from stackland.settings import load_settings
from tests.support.bot import bot_in_process, stackland_env


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "bot").mkdir()
    monkeypatch.chdir(tmp_path / "bot")
    return tmp_path / "bot"


def at(sandbox):
    return ["--github-url", sandbox.info["web_url"], "--github-ca-file", sandbox.info["ca_file"]]


def browser(sandbox):
    return httpx.Client(verify=ssl.create_default_context(cafile=sandbox.info["ca_file"]), trust_env=False)


def form_of(page):
    action, value = (html.unescape(re.search(f'{name}="([^"]*)"', page)[1]) for name in ("action", "value"))
    return action, json.loads(value)


def submit(sandbox, action, asked):
    with browser(sandbox) as client:
        return client.post(action, data={"manifest": json.dumps(asked)})


@contextmanager
def running_setup(*arguments):
    command = [sys.executable, "-m", "stackland", "setup", *arguments]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=stackland_env({}), text=True, **pipes) as process:
        try:
            yield process, next(line.strip() for line in process.stdout if "http://127.0.0.1" in line)
        finally:
            process.kill()


def test_from_nothing_to_a_first_merge(world_without_bot, folder, migrated_database):
    world, sandbox = world_without_bot, world_without_bot.sandbox
    public_url = sandbox.info["service_url"]
    world.push_to_main({".github/pytorch-probot.yml": "mergebot: true\n"})
    sandbox.uninstall(world.repo)
    world.settle()
    (folder / ".env").write_text(f"STACKLAND_PORT={public_url.rpartition(':')[2]}")
    world.clock.advance(seconds=30)  # the process signs its tokens by the real time

    with (
        running_setup("--org", "demo", "--public-url", public_url, "--wait", *at(sandbox)) as (process, page),
        browser(sandbox) as client,
    ):
        assert client.get(page.rpartition("/")[0]).status_code == 404
        action, asked = form_of(client.get(page).text)
        back = submit(sandbox, action, asked).headers["location"]
        assert client.get(back + "x").status_code == 400
        sandbox.install(world.repo)
        assert client.get(back).status_code == 200
        said = process.stdout.read()
        assert process.wait() == 0, said

    assert "/organizations/demo/settings/apps/new" in action
    assert asked["callback_urls"] == [f"{public_url}/login/callback"]
    assert f"{sandbox.info['web_url']}/apps/stackland/installations/new" in said
    assert "bot_names: [pytorchbot]" in said
    assert "two live bots" in said
    stored = dotenv_values(".env")
    secrets = [stored[f"STACKLAND_{name}"] for name in ("WEBHOOK_SECRET", "CLIENT_SECRET", "RUNNER_TOKEN")]
    assert not any(secret in said for secret in [*secrets, "PRIVATE KEY"])
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {
        ".env": 0o600,
        "stackland-app.pem": 0o600,
    }

    (folder / "stackland-data").mkdir()
    shutil.copy(migrated_database, folder / "stackland-data")
    settings = load_settings().model_copy(update={"local_runner": False})
    with bot_in_process(settings, world.clock) as world.runtime:
        world.settle()
        pull = world.ready_pull({"a.py": "x = 1\n"})
        assert "Merged" in pull.merge()
        findings = list(examine(settings, world.clock, probe=None))
    assert world.files() == {"a.py": "x = 1\n"}
    assert [f for f in findings if f.level not in (Level.OK, Level.NOTE)] == []
    assert any("bot_names: [pytorchbot]" in finding.fix for finding in findings)


def test_a_headless_server_with_no_public_address_gets_an_inactive_webhook(
    world_without_bot, folder, monkeypatch
):
    sandbox, shown, sent = world_without_bot.sandbox, [], []

    def paste():
        page = base64.b64decode(re.search(r"base64,(\S+)", "\n".join(shown))[1]).decode()
        sent.extend(form_of(page))
        back = submit(sandbox, *sent).headers["location"]
        yield back.replace("state=", "state=other")
        yield f"{back}\n"

    monkeypatch.setattr(flow, "echo", shown.append)
    monkeypatch.setattr(sys, "stdin", paste())
    app(["setup", "--headless", "--no-wait", *at(sandbox)], standalone_mode=False)

    action, asked = sent
    assert "/organizations/" not in action
    assert asked["hook_attributes"]["active"] is False
    assert "members" not in asked["default_permissions"]
    assert "does not answer this run" in "\n".join(shown)
    assert "the bot polls" in "\n".join(shown)
    assert "STACKLAND_CLIENT_ID" not in dotenv_values(".env")  # it needs a public address
    findings = examine(load_settings(), world_without_bot.clock, probe=None)
    assert any(f.level is Level.NOTE and "within 60 seconds" in f.text for f in findings)

    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    again = CliRunner().invoke(app, ["setup", *at(sandbox)])
    assert (again.exit_code, "set up here already" in again.output) == (1, True)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--org", "a/b"], "--org must be"),
        (["--name", "n" * 35], "at most 34"),
        (["--public-url", "bot.example.com"], "--public-url: must be a URL"),
        (["--public-url", "https://b.example.com"], "has another STACKLAND_PUBLIC_URL"),
    ],
)
def test_bad_options_are_refused_before_anything_is_created(folder, arguments, complaint):
    (folder / ".env").write_text("STACKLAND_PUBLIC_URL=https://a.example.com\n")

    result = CliRunner().invoke(app, ["setup", "--headless", *arguments])

    assert result.exit_code == 1
    assert complaint in result.output


@pytest.mark.parametrize(
    ("public_url", "active"),
    [("https://bot.example.com", True), ("http://localhost:8000", False), ("https://10.0.0.7", False)],
)
def test_github_is_not_given_a_webhook_at_a_private_address(folder, public_url, active):
    output = CliRunner().invoke(app, ["setup", "--headless", "--public-url", public_url]).output

    action, asked = form_of(base64.b64decode(re.search(r"base64,(\S+)", output)[1]).decode())
    assert action.startswith("https://github.com/settings/apps/new?state=")
    assert asked["hook_attributes"]["active"] is active
    assert asked["default_events"] == list(needs.EVENTS)
    assert list(folder.iterdir()) == []


def test_the_sandbox_refuses_a_bad_manifest_and_an_old_or_used_code(world_without_bot):
    sandbox = world_without_bot.sandbox
    action, home = manifest.form_url(sandbox.info["web_url"], None, "s"), sandbox.info["service_url"]
    good = manifest.manifest("bot", home, home, public_url=None, webhook=False, for_organization=False)
    for change in ({"hook_attributes": {"active": False}}, {"default_permissions": {}}, {"colour": "red"}):
        assert submit(sandbox, action, good | change).status_code == 422
    used, old = (httpx.URL(submit(sandbox, action, good).headers["location"]).params["code"] for _ in "12")

    with closing(Transport(sandbox.info["api_url"], sandbox.info["ca_file"])) as transport:
        manifest.redeem(transport, used)
        with pytest.raises(Declined):
            manifest.redeem(transport, used)
        world_without_bot.clock.advance(minutes=61)
        with pytest.raises(Declined):
            manifest.redeem(transport, old)


def test_the_app_subscribes_to_exactly_the_events_that_are_read():
    read = re.findall(r'case "(\w+)"', inspect.getsource(parse_event))

    assert sorted({*read, "repository"}) == sorted(needs.EVENTS)
