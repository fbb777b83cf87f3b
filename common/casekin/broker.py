"""The Celery application. Messages only wake workers: the database holds the work."""

import ssl

from celery import Celery
from kombu.transport.sqlalchemy import Transport

from casekin.settings import Settings

ANALYSE = "casekin.analyse"
RUN_TASK = "casekin.run_task"
SOCKET_SECONDS = 5
BROKER_FILE = "broker.sqlite"
POLL_SECONDS = 0.1
# Without this, kombu trusts any certificate.
VERIFIED_TLS = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}


def celery_app(settings: Settings) -> Celery:
    if settings.broker_url:
        url = settings.broker_url.get_secret_value()
        options = {
            "socket_timeout": SOCKET_SECONDS,
            "socket_connect_timeout": SOCKET_SECONDS,
            "socket_keepalive": True,
        }
    else:
        # Unlike kombu's filesystem transport, this one never shows a half-written message.
        url, options = f"sqla+sqlite:///{settings.data_dir / BROKER_FILE}", {}
        Transport.polling_interval = POLL_SECONDS  # As an option, it would be passed to SQLAlchemy.
    app = Celery("casekin", set_as_current=False)
    app.conf.update(
        broker_url=url,
        broker_transport_options=options,
        broker_use_ssl=VERIFIED_TLS if url.startswith("rediss:") else False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_ignore_result=True,
        task_publish_retry=False,
        # Leases recover from a lost worker, sooner than late acknowledgement would.
        task_acks_late=False,
        # A polling worker stalls for seconds at its limit, and has no other worker to starve.
        worker_prefetch_multiplier=1 if settings.broker_url else 0,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )
    return app


def create_queue(settings: Settings) -> None:
    """Make the serverless broker's tables once, as two services doing so at once would collide."""
    with celery_app(settings).connection_for_write() as connection:
        connection.default_channel.queue_declare("celery")
