"""How Celery reaches its broker."""

import ssl

from celery import Celery

from casekin.settings import Settings

REDIS_OPTIONS = {"socket_timeout": 5, "socket_connect_timeout": 5, "socket_keepalive": True}
# Without this, kombu trusts any certificate.
VERIFIED_TLS = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}


def celery_app(settings: Settings) -> Celery:
    """Without Redis the messages stay in this process's memory."""
    url = settings.broker_url.get_secret_value() if settings.broker_url else ""
    app = Celery("casekin", set_as_current=False)
    app.conf.update(
        broker_url=url or "memory://localhost",
        broker_transport_options=REDIS_OPTIONS if url else {"polling_interval": 0.02},
        broker_use_ssl=VERIFIED_TLS if url.startswith("rediss:") else False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_ignore_result=True,
        task_publish_retry=False,
        # Leases recover from a lost worker, sooner than late acknowledgement would.
        task_acks_late=False,
        # A polling worker stalls for seconds at its limit, and has no other worker to starve.
        worker_prefetch_multiplier=1 if url else 0,
        worker_disable_prefetch=bool(url),
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )
    return app
