"""A Ray of our own, on this machine alone. Import this through `serve_replicas`, which sets Ray's variables."""

import io
import logging
import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import ray
from ray import serve
from ray.job_config import JobConfig

from attncompress.compressor import Compressor
from attncompress.errors import AttnCompressError
from attncompress.fleet.app import APP_NAME, application
from attncompress.proxy import ProxyConfig
from attncompress.proxy.listening import listen
from attncompress.proxy.server import KEEP_ALIVE_SECONDS, SHUTDOWN_SECONDS

OBJECT_STORE_BYTES = 2**30

_QUIET = {"log_level": "WARNING", "enable_access_log": False}


def run(
    replicas: int, host: str, port: int, settings: dict[str, Any], proxy: dict[str, Any], ready: Callable[[str], None]
) -> None:
    # A mistake gets its one line here, at once, and not a traceback from a replica half a minute later.
    config = ProxyConfig(**proxy)
    with Compressor(**settings) as compressor, listen(host, port) as listener:
        device, port = compressor.settings.device, listener.getsockname()[1]
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    with suppress(KeyboardInterrupt), _private_ray():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        app = application(
            settings,
            config,
            proxy_options={"num_replicas": replicas, "graceful_shutdown_timeout_s": SHUTDOWN_SECONDS},
            scorer_options=_scorer_options(replicas, device),
        )
        try:
            http = {"host": host, "port": port, "keep_alive_timeout_s": KEEP_ALIVE_SECONDS}
            serve.start(http_options=http, logging_config=_QUIET)
            serve.run(app, name=APP_NAME, logging_config=_QUIET)
        except RuntimeError as error:
            raise AttnCompressError(f"the replicas did not start: {_cause(error)}") from None
        ready(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
        while True:
            time.sleep(3600)


def _scorer_options(replicas: int, device: str) -> dict[str, Any]:
    resources = ray.cluster_resources()
    if device != "cpu" and (gpus := int(resources.get("GPU", 0))):
        return {"num_replicas": min(replicas, gpus), "ray_actor_options": {"num_gpus": 1, "num_cpus": 0}}
    # Ray gives a replica as many threads as it has CPUs, and at least one.
    return {"num_replicas": replicas, "ray_actor_options": {"num_cpus": int(resources["CPU"]) // replicas}}


@contextmanager
def _private_ray() -> Iterator[None]:
    # Ray may spill request bodies into this folder. Its sockets are there too, so the path must be short.
    parent = "/tmp" if os.name == "posix" else None
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="attncompress-", dir=parent, ignore_cleanup_errors=True))
        stack.callback(_quietly, ray.shutdown)
        # With the dashboard and usage statistics both off, Ray still starts the dashboard's process, which
        # asks three clouds' metadata addresses where it is running. No option prevents that.
        with patch("ray._private.node.Node.start_api_server"):
            ray.init(
                address="local",
                include_dashboard=False,
                object_store_memory=OBJECT_STORE_BYTES,
                logging_level=logging.ERROR,
                # Otherwise replicas import from the current folder, which may be anyone's repository.
                job_config=JobConfig(_client_job=True),
                _temp_dir=folder,
            )
        stack.callback(_quietly, serve.shutdown)
        yield


def _quietly(stop: Callable[[], None]) -> None:
    """Ray prints the orderly end of Serve's controller as a failure."""
    with redirect_stdout(io.StringIO()):
        stop()


def _cause(error: RuntimeError) -> str:
    """Serve keeps a replica's failure in its deployment's status, as the text of a traceback."""
    deployments = (each for app in serve.status().applications.values() for each in app.deployments.values())
    errors = re.findall(r"^[\w.]*Error: (.+)", "\n".join(each.message for each in deployments), re.MULTILINE)
    return str(errors[-1] if errors else error)
