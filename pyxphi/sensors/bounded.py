"""Calls into a driver that may never return."""

from collections.abc import Callable
from typing import TypeVar

from pyxphi._process import SideThread

Result = TypeVar("Result")


def call_within(limit_s: float, function: Callable[[], Result]) -> Result:
    """Raises TimeoutError, and leaves the call behind on a thread that nobody waits for."""
    results: list[Result] = []
    errors: list[Exception] = []

    def call() -> None:
        try:
            results.append(function())
        except Exception as error:
            errors.append(error)

    if not SideThread("pyxphi-driver", call).join(limit_s):
        raise TimeoutError(f"no answer in {limit_s:g} s")
    if errors:
        raise errors[0]
    return results[0]
