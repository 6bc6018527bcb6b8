"""The steps of `stackland setup`, and what it says at each."""

import ipaddress
import os
import queue
import re
import secrets
import sys
import time
import webbrowser
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from typer import echo

from stackland.cli.doctor.repositories import other_bot
from stackland.cli.setup import browser, files
from stackland.clock import system_clock
from stackland.core.config import load_config
from stackland.core.replies.polling import how_slow
from stackland.github import manifest
from stackland.github.app import GitHubApp
from stackland.github.errors import Declined, GitHubError, Unavailable
from stackland.github.inspection import Inspector
from stackland.github.transport import Transport
from stackland.settings import SettingsError, SetupSettings, api_url_of, load_settings

_CODE_LASTS_SECONDS = 3600
_INSTALLED_WITHIN_SECONDS = 600
_POLL_SECONDS = 3
_EXCHANGES = 3
_LONGEST_NAME = 34
_LOGIN = re.compile(r"[A-Za-z0-9][\w-]{0,38}", re.ASCII)


@dataclass(frozen=True)
class Options:
    organization: str | None
    name: str | None
    webhook: bool
    headless: bool
    port: int
    wait: bool


def set_up(settings: SetupSettings, options: Options) -> None:
    if options.organization is not None and not _LOGIN.fullmatch(options.organization):
        raise SettingsError("--org must be an organization's login, as in its address on GitHub.")
    # An App's name is unique across GitHub.
    name = options.name or f"stackland-{options.organization or secrets.token_hex(3)}"[:_LONGEST_NAME]
    if len(name) > _LONGEST_NAME:
        raise SettingsError(f"--name can have at most {_LONGEST_NAME} characters.")
    chosen = _chosen(settings)
    files.require_room(chosen)
    webhook, state = options.webhook and _can_be_reached(settings), secrets.token_urlsafe(24)

    def page(origin: str) -> str:
        asked = manifest.manifest(
            name,
            settings.public_url or f"{settings.github_url}/{options.organization or ''}",
            origin + browser.RETURN_PATH,
            public_url=settings.public_url,
            webhook=webhook,
            for_organization=options.organization is not None,
        )
        return browser.form_page(manifest.form_url(settings.github_url, options.organization, state), asked)

    code = _pasted_code(page, state) if options.headless else _returned_code(page, state, options.port)
    app = _redeem(settings, code)
    _store(app, chosen)
    _say_what_is_next(app, webhook=webhook)
    _point_out_other_bot("this checkout", _read_local)
    if options.wait:
        _await_installation()


def _chosen(settings: SetupSettings) -> dict[str, str]:
    """Those that differ from the defaults, which the service needs as well."""
    given = settings.model_dump(include={"github_url", "github_api_url", "github_ca_file", "public_url"})
    fields = SetupSettings.model_fields
    return {name.upper(): str(value) for name, value in given.items() if value != fields[name].default}


def _can_be_reached(settings: SetupSettings) -> bool:
    """GitHub's cloud refuses a webhook at a private address. A company's own server may well reach one."""
    if settings.public_url is None:
        return False
    host = urlsplit(settings.public_url).hostname or ""
    if api_url_of(settings.github_url).endswith("/api/v3"):
        return True
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith((".localhost", ".local", ".internal"))


def _returned_code(page: Callable[[str], str], state: str, port: int) -> str:
    try:
        server = browser.Loopback(port, state)
    except OSError as error:
        raise SettingsError(f"Cannot listen on 127.0.0.1:{port} (--port): {error.strerror}") from None
    server.form, address, port = page(server.origin), server.origin + server.form_path, server.server_port
    with server:
        echo(f"Open this in a browser that is signed in to GitHub:\n\n    {address}\n")
        echo(
            f"From another machine, first run `ssh -L {port}:127.0.0.1:{port} THIS-HOST`, or use --headless."
        )
        # Without a display, Python would start a text browser over this terminal.
        has_display = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
        if has_display and sys.stdout.isatty():
            webbrowser.open(address)
        try:
            return server.codes.get(timeout=_CODE_LASTS_SECONDS)
        except queue.Empty:
            raise SettingsError("No App was created within an hour.") from None


def _pasted_code(page: Callable[[str], str], state: str) -> str:
    address = browser.as_address(page("http://127.0.0.1:8999"))
    echo(f"Paste this into the address bar of a browser that is signed in to GitHub:\n\n{address}\n")
    echo("GitHub then sends the browser to 127.0.0.1, which fails to load. Paste that page's address here:")
    for line in sys.stdin:
        if code := browser.code_in(line, state):
            return code
        echo("That does not answer this run. Paste the whole address, with its `code` and `state`:")
    raise SettingsError("No address was pasted.")


def _redeem(settings: SetupSettings, code: str) -> manifest.NewApp:
    api_url = settings.github_api_url or api_url_of(settings.github_url)
    with closing(Transport(api_url, settings.github_ca_file)) as transport:
        for attempt in range(_EXCHANGES):
            time.sleep(attempt)
            try:
                return manifest.redeem(transport, code)
            except Unavailable as error:
                cause = str(error)
            except Declined as error:
                cause = str(error)
                break
    raise SettingsError(
        f"GitHub did not hand over the App's secrets: {cause}.\n"
        "Delete the new App in GitHub's developer settings, and run this again."
    )


def _store(app: manifest.NewApp, chosen: dict[str, str]) -> None:
    sign_in = {"CLIENT_ID": app.client_id, "CLIENT_SECRET": app.client_secret}
    values = {
        **chosen,
        "APP_ID": str(app.id),
        "PRIVATE_KEY_FILE": str(files.KEY_FILE),
        "WEBHOOK_SECRET": app.webhook_secret or secrets.token_hex(32),
        "RUNNER_TOKEN": os.environ.get("STACKLAND_RUNNER_TOKEN") or secrets.token_hex(32),
    }
    can_sign_in = "PUBLIC_URL" in chosen
    try:
        files.save(app.pem, values | (sign_in if can_sign_in else {}), {} if can_sign_in else sign_in)
    except OSError as error:
        raise SettingsError(
            f"The App's secrets could not be stored in {error.filename}: {error.strerror}.\n"
            f"Delete the App at {app.page}, and run this again."
        ) from None


def _say_what_is_next(app: manifest.NewApp, *, webhook: bool) -> None:
    settings = load_settings()
    echo(f"\nThe App is created. Its secrets are in {files.ENV_FILE} and {files.KEY_FILE}: back both up.")
    if not webhook:
        slowness = how_slow(settings.resync_seconds, settings.recheck_seconds)
        echo(f"\nWith no public address its webhook is inactive, and the bot polls. {slowness}")
    elif app.webhook_secret is None:
        echo(f"\nGitHub made no webhook secret. Copy the one in {files.ENV_FILE} to the App's settings.")
    echo(
        "\n1. Run `stackland serve` in this folder, in another terminal.\n"
        f"2. Install the App on your repositories: {app.page}/installations/new\n"
        '3. If the default branch has a ruleset, put the App on its bypass list, as "Always allow".\n'
        "4. Run `stackland doctor`, and then comment `@bot merge` on an approved pull request."
    )


def _read_local(path: str) -> bytes | None:
    return Path(path).read_bytes() if Path(path).is_file() else None


def _point_out_other_bot(where: str, read: Callable[[str], bytes | None]) -> None:
    for finding in other_bot(where, load_config(read), dry_run=False):
        echo(f"\nIn {where}: {finding.text} {finding.fix}")


def _await_installation() -> None:
    echo("\nWaiting for the installation, to look at its repositories. Ctrl-C skips this.")
    deadline = time.monotonic() + _INSTALLED_WITHIN_SECONDS
    try:
        with closing(GitHubApp(load_settings(), system_clock)) as app:
            while not (found := app.installations()) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            for repo in (repo for installation in found for repo in app.repositories(installation.id)):
                echo(f"Installed on {repo.name}.")
                inspector = Inspector(app.session(repo.installation_id), repo)
                _point_out_other_bot(repo.name, inspector.read_file)
    except KeyboardInterrupt:
        echo()
    except GitHubError as error:
        echo(f"The installation could not be looked at, but `stackland doctor` does that too: {error}")
