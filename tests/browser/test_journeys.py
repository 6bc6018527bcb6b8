"""From the sandbox's pages to the status site and back, as someone who tries the demo."""

import pytest
from playwright.sync_api import expect

from tests.support.visitors import make_private

A = {"a.py": "a = 1\n"}


def open_both(world, page, pull):
    """The pull request on the sandbox in `page`. Returns its status page, in a second tab."""
    world.settle()
    page.goto(f"{world.sandbox.info['browse_url']}/{world.repo}/pull/{pull.number}")
    with page.expect_popup() as opened:
        page.locator("#head").get_by_role("link", name="Status page").click()
    opened.value.wait_for_load_state()
    return opened.value


def comment(page, text):
    page.get_by_label("Comment as").fill(text)
    page.get_by_role("button", name="Comment").click()
    expect(page.get_by_label("Comment as")).to_be_empty()


@pytest.mark.live
def test_merge_typed_on_the_sandbox_reaches_landed_without_a_reload(world, page):
    pull = world.open_pull(A)
    status = open_both(world, page, pull)
    status.evaluate("window.sameLoad = true")
    expect(status.locator("#headline")).not_to_contain_text("landed", ignore_case=True)

    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("complementary")).to_contain_text("approved")
    comment(page, "@bot merge")

    expect(status.locator("#headline")).to_contain_text("landed", ignore_case=True)
    assert status.evaluate("window.sameLoad")
    assert pull.landings() == [world.main()]
    expect(page.get_by_text("It has landed")).to_be_visible()
    links = status.locator("a[href^=http]").evaluate_all("links => links.map(link => link.origin)")
    assert set(links) == {world.sandbox.info["browse_url"]}, "any other would warn of its certificate"


@pytest.mark.live
def test_a_forced_merge_shows_its_reason(world, page):
    pull = world.ready_pull(A, green=False)
    pull.check(conclusion="failure")
    status = open_both(world, page, pull)

    comment(page, '@bot merge -f "the <b>mirror</b> is down"')

    expect(status.locator("#headline")).to_contain_text("the <b>mirror</b> is down")
    status.get_by_role("link", name="Audit").click()
    expect(status.get_by_role("main")).to_contain_text("the <b>mirror</b> is down")


def test_a_private_repository_shows_only_while_a_reader_is_signed_in(world, page, axe):
    pull = world.open_pull(A, title="A quiet change")
    make_private(world)
    path = f"{world.sandbox.info['service_url']}/{world.repo}/pull/{pull.number}"
    hidden = page.get_by_role("heading", name="Nothing to show")

    def sign_in(login):
        page.get_by_role("link", name="Sign in").click()
        page.get_by_role("button", name=f"Authorize as {login}").click()
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()

    def sign_out():
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_text("No repository to show")).to_be_visible()
        assert page.goto(path).status == 404

    page.goto(f"{world.sandbox.info['service_url']}/login")
    axe(page)
    assert page.goto(path).status == 404
    sign_in("outsider")
    expect(hidden).to_be_visible()
    sign_out()

    sign_in("reviewer")

    expect(page.get_by_role("heading", name="A quiet change")).to_be_visible()
    sign_out()
