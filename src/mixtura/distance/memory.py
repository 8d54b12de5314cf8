"""Refusing a job that memory cannot hold, before it allocates."""

from pathlib import Path

import psutil

from mixtura.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def spare_bytes() -> float:
    """What one array may take: most of the free memory, within a container's limit."""
    free = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return 0.8 * (min(free, int(limit)) if limit.isdigit() else free)


def require_memory(n_bytes: float, purpose: str, advice: str) -> None:
    if n_bytes > (spare := spare_bytes()):
        raise InputError(
            f"{purpose} would take {n_bytes / 1e9:,.1f} GB of memory, "
            f"and {spare / 1e9:,.1f} GB can be spared. {advice}",
            kind="memory",
        )
