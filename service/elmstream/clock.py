"""Internal. Times as replies and logs show them."""

from datetime import UTC, datetime


def now() -> str:
    """RFC 3339, in UTC."""
    return datetime.now(UTC).isoformat("T", "milliseconds").replace("+00:00", "Z")
