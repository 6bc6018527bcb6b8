from datetime import UTC, datetime, timedelta

from stackland.core.outbox.writes import Priority, next_slot

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def every(seconds, count):
    return [NOW - timedelta(seconds=seconds * n) for n in range(count)]


def test_a_write_waits_for_the_oldest_of_a_full_minute():
    assert next_slot(every(0.5, 79), Priority.LANDING, 80, 500) is None
    assert next_slot(every(0.5, 80), Priority.LANDING, 80, 500) == NOW + timedelta(seconds=20.5)


def test_chatter_cannot_use_up_the_hour():
    recent = every(5, 400)

    assert next_slot(recent, Priority.CHATTER, 80, 500) > NOW
    assert next_slot(recent, Priority.LANDING, 80, 500) < NOW
    assert next_slot(every(5, 500), Priority.LANDING, 80, 500) > NOW


def test_a_burst_of_commands_keeps_a_share_of_the_minute_for_acknowledgements():
    recent, burst = every(0.1, 50), every(1, 5)

    assert next_slot(recent, Priority.ACKNOWLEDGEMENT, 80, 500, burst) is None
    assert next_slot(recent, Priority.LANDING, 80, 500, burst) == NOW + timedelta(seconds=6)
    assert next_slot(recent[:49], Priority.LANDING, 80, 500, burst) is None
    assert next_slot(recent, Priority.LANDING, 80, 500, burst[:4]) is None
