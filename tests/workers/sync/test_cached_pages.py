"""A list that is read with ETags can grow past a page that has not changed."""

from stackland.store.repos import repos


def test_a_full_last_page_gains_a_successor(world):
    with world.runtime.database.read() as tx:
        (repo,) = repos.active(tx)
    session, admin = world.runtime.github.session(repo.installation_id), world.api("admin")

    def read():
        labels = session.items(f"/repos/{world.repo}/labels", {"per_page": 2}, cached=True)
        return [label["name"] for label in labels]

    for name in "vwxyz":
        admin.post("labels", name=f"z{name}")

        assert read() == read() == [label["name"] for label in admin.get_all("labels")]
