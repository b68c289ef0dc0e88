"""Ports on loopback for the tests' own servers."""

import contextlib
import random
import socket
from pathlib import Path


def free_ports(count):
    """Outside the range that the kernel hands out, so that none is gone before its server binds."""
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    ports = range(1024, 1 << 16)
    candidates = [port for port in ports if not low <= port <= high] or list(ports)
    random.SystemRandom().shuffle(candidates)  # two workers must not choose alike
    free = []
    while len(free) < count:
        port = candidates.pop()
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            free.append(port)
    return free
