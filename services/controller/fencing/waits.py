"""How long to leave a host's devices alone between tries and between checks."""

import zlib

FIRST_RETRY, LAST_RETRY = 15.0, 600.0


def before_retry(failures: int) -> float:
    return min(FIRST_RETRY * 2.0 ** min(failures, 6), LAST_RETRY)


def between_checks(host: str, period: float) -> float:
    """Spread over the second half of the period, so that a thousand hosts are not asked at once."""
    return period * (1 - zlib.crc32(host.encode()) % 500 / 1000)
