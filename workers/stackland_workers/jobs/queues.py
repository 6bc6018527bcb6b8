"""Celery, used only to wake workers and runners. A lost or repeated message changes nothing."""

import ssl

from celery import Celery

from stackland.settings import EMBEDDED_BROKER, RunnerSettings, Settings

TASK = "stackland.run_job"
SHARD_TASK = "stackland.run_shard"
NUDGE_TASK = "stackland.nudge"
LANDING, SUMMARIES, SLOW = "landing", "summaries", "slow"
THREADS = {LANDING: 8, SUMMARIES: 4, SLOW: 3}

_REDIS_OPTIONS = {
    # Redis keeps no copy of a message that a worker has taken, so its visibility timeout never repeats one,
    # and a runner needs no key but its queue's. The sweeper makes up for what a dead worker took with it.
    "ack_emulation": False,
    # A webhook's answer waits for its wake-up, so a Redis that is down must fail quickly.
    "max_retries": 0,
    "socket_connect_timeout": 2,
    "socket_timeout": 3,
    "socket_keepalive": True,
}


def runner_queue(name: str) -> str:
    return f"runner.{name}"


def make_celery(settings: Settings | RunnerSettings) -> Celery:
    celery = Celery("stackland", broker=settings.broker_url.get_secret_value(), set_as_current=False)
    celery.conf.update(
        broker_transport="stackland_workers.jobs.broker:Transport" if settings.embedded else None,
        broker_transport_options={} if settings.embedded else _REDIS_OPTIONS,
        broker_use_ssl=_tls(settings),
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        task_ignore_result=True,
        task_publish_retry=False,  # the sweeper sends it again
        worker_prefetch_multiplier=0,  # at a limit, the consumer would pause for up to two seconds
        worker_cancel_long_running_tasks_on_connection_loss=True,  # none is; unset, Celery warns
        worker_enable_remote_control=False,  # or anyone who can reach the broker could shut workers down
        worker_hijack_root_logger=False,
    )
    return celery


def _tls(settings: Settings | RunnerSettings) -> dict[str, object] | None:
    """Left to itself, Celery would accept any certificate."""
    if not settings.broker_url.get_secret_value().startswith("rediss://"):
        return None
    authority = {"ssl_ca_certs": str(settings.broker_ca_file)} if settings.broker_ca_file else {}
    return {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True, **authority}


def hand_over(celery: Celery, runner_name: str, shard_id: int) -> None:
    celery.send_task(SHARD_TASK, (shard_id,), queue=runner_queue(runner_name))


def nudge(celery: Celery, queue: str) -> None:
    """A worker on the in-memory broker notices that it should stop only between messages."""
    if celery.conf.broker_url.startswith(EMBEDDED_BROKER):
        celery.send_task(NUDGE_TASK, queue=queue)
