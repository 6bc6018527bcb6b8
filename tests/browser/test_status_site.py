import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from bench.site_data import sha_of
from stackland.core.checks.results import CheckResult
from stackland.core.repos.freezes import Sev
from stackland.core.repos.pulls import RepoFacts
from stackland.store.checks import checks
from stackland.store.repos import freezes, repos
from stackland.store.suites import shards
from tests.support.queue_site import add_queue
from tests.support.servers import free_port
from tests.support.site import SIZE, filled_site, serve

# axe-core takes time for every element.
FEW = replace(SIZE, pulls=20, commits=9, waiting=1, stack=2, tests=24, log_lines=900)
# In place of a navigation, after which axe-core would have to be loaded and compiled again.
SWAP = """async (path) => {
    const fresh = new DOMParser().parseFromString(await (await fetch(path)).text(), "text/html");
    fresh.querySelector("details")?.setAttribute("open", "");
    document.body.replaceWith(fresh.body);
    history.replaceState(null, "", path);
}"""
FITS = "document.documentElement.scrollWidth <= innerWidth"


@pytest.fixture(scope="module")
def site(migrated_database, tmp_path_factory):
    with filled_site(migrated_database, tmp_path_factory.mktemp("site"), FEW) as site:
        with site.database.write() as tx:
            repos.add(tx, RepoFacts(2, "demo/empty", 1, False, "main"))
        add_queue(site.database, 3, "demo/queued", waiting=1, batch=1)
        yield site


def open_live(page, site, path):
    page.goto(f"{site.url}/demo/project{path}")
    expect(page.locator("#connection")).to_have_text("Live")


def add_lines(site, count):
    with site.database.write() as tx:
        shard = shards.get(tx, site.sample.live_shard)
        last = shards.append_log(tx, shard, shard.log_lines + 1, "more\n" * count)
        shards.update(tx, shard.id, log_lines=last)
    return last


def test_no_page_has_a_serious_fault_in_light_and_wide_or_in_dark_on_a_phone(site, page, axe):
    paths = {**site.pages, "empty": "/demo/empty", "queue": "/demo/queued/queue?candidate=2"}
    # These show nothing that another does not.
    for name in ("pull request search", "grid, every job"):
        del paths[name]
    paths["trends"] += "?days=7"
    paths["log"] = f"/demo/project/shards/{site.sample.shard + 1}"
    page.goto(f"{site.url}/demo/nothing")
    axe(page)
    for path in paths.values():
        page.evaluate(SWAP, path)
        for scheme, width in (("light", 1280), ("dark", 360)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            axe(page)
            assert page.evaluate(FITS), path


def test_an_update_keeps_the_readers_place(site, page):
    number = site.sample.stack[0]
    open_live(page, site, f"/pull/{number}")
    group = page.locator("#group-pull")
    group.locator("summary").click()
    link = group.get_by_role("link").last
    page.evaluate("getSelection().selectAllChildren(document.querySelector('#group-pull li a'))")
    link.focus()
    selected, top = page.evaluate("getSelection().toString()"), link.bounding_box()["y"]

    with site.database.write() as tx:
        checks.add(tx, 1, [CheckResult(sha_of("head", number), "a/news", "failure")])

    expect(page.locator("#failures")).to_contain_text("a/news")
    expect(link).to_be_focused()
    assert page.evaluate("getSelection().toString()") == selected != ""
    assert link.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_a_filter_that_is_half_typed_survives_an_update_and_then_works(site, page):
    open_live(page, site, "/trunk?grouped=0")
    page.keyboard.press("/")
    page.keyboard.type("fre")

    with site.database.write() as tx:
        checks.add(tx, 1, [CheckResult(site.sample.commit, "fresh job", "success")])

    expect(page.get_by_role("columnheader", name="fresh job")).to_be_attached()
    page.keyboard.type("sh\n")
    expect(page.get_by_role("columnheader")).to_have_text(["Commit", "fresh job"])


@pytest.mark.parametrize("script", [True, False])
def test_the_log_opens_at_the_failure_and_links_to_lines(site, new_page, script):
    page = new_page(java_script_enabled=script)
    page.goto(f"{site.url}/demo/project/runs/{site.sample.run}")

    page.get_by_role("link", name="Open the log at the failure").first.click()

    expect(page.locator(".fault")).to_be_in_viewport()
    expect(page.locator("#log > div")).to_have_count(400)
    page.locator("#L453 a").click()
    expect(page).to_have_url(re.compile(r"\?line=453#L453$"))
    page.get_by_role("link", name="Later lines").click()
    expect(page.locator("#L653")).to_be_in_viewport()


def test_a_live_log_follows_its_end_unless_the_reader_has_scrolled_up(site, page):
    open_live(page, site, f"/shards/{site.sample.live_shard}")
    expect(page.locator(f"#L{add_lines(site, 50)}")).to_be_in_viewport()

    page.locator("#L300").scroll_into_view_if_needed()
    last = page.locator(f"#L{add_lines(site, 200)}")

    expect(last).to_be_attached()
    expect(page.locator("#L300")).to_be_in_viewport()
    expect(last).not_to_be_in_viewport()


def test_a_page_catches_up_after_being_hidden_and_after_a_restart(site, new_page, console_errors):
    def freeze(title):
        with site.database.write() as tx:
            freezes.set_sevs(tx, 1, {5: Sev(5, title, True)})

    def set_hidden(hidden):
        page.evaluate(
            "value => { Object.defineProperty(document, 'hidden', {value, configurable: true});"
            "document.dispatchEvent(new Event('visibilitychange')) }",
            hidden,
        )

    page, port = new_page(), free_port()
    with serve(site.database, site.sample, port) as first:
        open_live(page, first, "")
        with page.expect_event("requestfailed"):  # which is how a stream that its page closes ends
            set_hidden(True)
        freeze("While hidden")
        set_hidden(False)
        expect(page.get_by_text("While hidden")).to_be_visible()
    expect(page.locator("#connection")).to_have_text("Not updating")
    freeze("While down")

    with serve(site.database, site.sample, port):
        expect(page.get_by_text("While down")).to_be_visible()
        page.close()
    console_errors[:] = [error for error in console_errors if "ERR_CONNECTION" not in error]
