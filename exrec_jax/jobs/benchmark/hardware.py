"""The host that a measurement ran on. It needs only the standard library, so that any Python can import it."""

import os
import pathlib
import platform
import re
import resource
import sys


def describe_host() -> str:
    listing = pathlib.Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", listing.read_text()) if listing.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return f"{named[1] if named else platform.machine()}, {cores} cores, {memory / 1e9:.0f} GB"


def describe_memory(host_bytes: int, device_bytes: int | None) -> str:
    return f"{host_bytes / 1e9:.2f} GB on the host" + (
        f", {device_bytes / 1e9:.2f} GB on a device" if device_bytes else ""
    )


def peak_host_bytes() -> int:
    """Returns the most memory that this process has had resident."""
    status = pathlib.Path("/proc/self/status")
    # On Linux, getrusage would start from the size of the parent at the fork.
    if status.exists() and (found := re.search(r"VmHWM:\s*(\d+) kB", status.read_text())):
        return int(found[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
