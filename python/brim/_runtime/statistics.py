"""What a device has done. With no device named, that is BRIM_DEVICE, else the best one present."""

from brim import _core


def statistics(device: str | None = None) -> dict[str, int]:
    """The device's counts since it was opened, and the bytes in its pool."""
    return _core.counts(device) | _core.memory(device)


def start_timing(device: str | None = None) -> None:
    """From now on, times the device's contractions, launches and buffer copies."""
    _core.start_timing(device)


def timings(device: str | None = None) -> list[tuple[str, int, float]]:
    """Waits for the timed work, and lists (name, calls, seconds), the heaviest first."""
    capacity = 64
    while len(rows := _core.heaviest(device, capacity)) == capacity:
        capacity *= 4
    return rows
