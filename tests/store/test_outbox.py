from stackland.core.outbox.writes import Close, Comment, Label, Priority
from stackland.store import outbox


def put(tx, repo, number, key, write, priority=Priority.REQUEST):
    outbox.put(tx, repo, number, key, write, priority)


def drain(tx, repo):
    sent = []
    while heads := outbox.heads(tx, repo.installation_id):
        attempt = outbox.begin_attempt(tx, heads[0].id)
        outbox.finish(tx, attempt, comment_id=2**35 if isinstance(attempt.write, Comment) else None)
        sent.append(attempt)
    return sent


def test_landings_go_first_but_each_pull_keeps_its_order(database, repo):
    with database.write() as tx:
        put(tx, repo, 1, "a", Comment("status"), Priority.CHATTER)
        put(tx, repo, 2, "b", Comment("help"), Priority.CHATTER)
        put(tx, repo, 2, "c", Close(), Priority.LANDING)

        assert [a.write for a in drain(tx, repo)] == [Comment("help"), Close(), Comment("status")]


def test_a_newer_text_replaces_an_unsent_one_and_edits_a_sent_one(database, repo):
    with database.write() as tx:
        put(tx, repo, 1, "key", Comment("first"))
        put(tx, repo, 1, "key", Comment("second"))
        (posted,) = drain(tx, repo)
        put(tx, repo, 1, "key", Comment("second"))
        assert drain(tx, repo) == []
        put(tx, repo, 1, "key", Comment("third"))
        (edit,) = drain(tx, repo)

    assert (posted.write, posted.comment_id) == (Comment("second"), None)
    assert (edit.write, edit.comment_id) == (Comment("third"), 2**35)


def test_an_unsent_label_that_github_shows_after_a_restore_is_still_removed(database, repo):
    with database.write() as tx:
        put(tx, repo, 1, "label", Label("merging", True))
        outbox.note_label(tx, repo.id, 1, "label", Label("merging", True))
        put(tx, repo, 1, "label", Label("merging", False))

        assert [attempt.write for attempt in drain(tx, repo)] == [Label("merging", False)]


def test_a_label_that_a_stale_read_missed_is_still_removed(database, repo):
    with database.write() as tx:
        put(tx, repo, 1, "label", Label("merging", True))
        drain(tx, repo)
        outbox.note_label(tx, repo.id, 1, "label", Label("merging", False))
        put(tx, repo, 1, "label", Label("merging", False))

        assert [attempt.write for attempt in drain(tx, repo)] == [Label("merging", False)]


def test_a_write_that_may_have_been_sent_is_never_dropped(database, repo):
    with database.write() as tx:
        put(tx, repo, 1, "label", Label("merging", True))
        outbox.begin_attempt(tx, outbox.heads(tx, repo.installation_id)[0].id)
        put(tx, repo, 1, "label", Label("merging", False))

        assert [(a.write.present, a.earlier_attempts) for a in drain(tx, repo)] == [(True, 1), (False, 0)]


def test_a_label_that_is_taken_back_before_it_is_sent_costs_no_call(database, repo):
    with database.write() as tx:
        put(tx, repo, 1, "label", Label("merging", True))
        put(tx, repo, 1, "label", Label("merging", False))

        assert drain(tx, repo) == []
