from datetime import timedelta

import pytest

from stackland.core.backoff import backoff


@pytest.mark.parametrize(("failures", "seconds"), [(0, 1), (1, 2), (5, 32), (6, 60), (10**6, 60)])
def test_a_retry_waits_twice_as_long_after_each_failure(failures, seconds):
    assert backoff(failures) == timedelta(seconds=seconds)


@pytest.mark.parametrize(("waited", "minutes"), [(-5, 2), (0, 2), (20, 5), (1000, 16)])
def test_a_poll_waits_a_share_of_the_time_so_far(waited, minutes):
    minute = timedelta(minutes=1)

    delay = backoff(waited=waited * minute, share=1 / 4, shortest=2 * minute, longest=16 * minute)

    assert delay == minutes * minute
