"""What every replica does first."""

import logging
import sys
from importlib import import_module
from typing import Any

import ray

from attncompress.proxy.config import is_loopback


def settle_in() -> None:
    # Serve may have pointed sys.stderr at a file. What goes to the real one, Ray shows on the terminal.
    logging.getLogger("attncompress").addHandler(logging.StreamHandler(sys.__stderr__))
    logging.getLogger("attncompress").propagate = False
    if is_loopback(address := ray.util.get_node_ip_address()):  # type: ignore[no-untyped-call]
        # Serve is about to open this replica's gRPC port on every interface, and has no option for that.
        replica: Any = import_module("ray.serve._private.replica")
        bind, host = replica.add_port_to_grpc_server, f"[{address}]" if ":" in address else address
        replica.add_port_to_grpc_server = lambda server, _: bind(server, f"{host}:0")
