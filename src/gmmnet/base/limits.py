"""The stated limits. Anything past one is refused before the memory for it is allocated."""

from gmmnet.base.errors import RefusalError

MAX_COLUMNS = 16_384
MAX_CLASSES = 10_000
MAX_COMPONENTS = 1_000_000
MAX_MODEL_BYTES = 4 * 2**30  # a mixture's covariances
MAX_MODEL_FILE_BYTES = (
    3 * MAX_MODEL_BYTES
)  # room for any model within the other limits, before and after tuning
MAX_NETWORK_BYTES = 2**30  # a network's weights as it holds them
MAX_LAYER_WIDTH = 2**25  # the values that one row has at any step of a network
MAX_DENSE_BYTES = 2 * 2**30  # a network's weights multiplied out
MAX_MARGIN_VALUES = 2**25  # k n (k + n), for k components and n columns with a tolerance


def check_limit(count: int, limit: int, what: str, remedy: str = "") -> None:
    """Refuse `count` of `what` (a plural noun) if it is past `limit`."""
    if count > limit:
        raise RefusalError(f"{count:,} {what} is past the limit of {limit:,}. {remedy}".rstrip())
