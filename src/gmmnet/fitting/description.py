"""What a fit chose and why, in plain words."""

from collections.abc import Mapping
from typing import Any


def describe(metadata: Mapping[str, Any]) -> list[str]:
    return []
