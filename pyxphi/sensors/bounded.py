"""Calls into a driver that may never return."""

import _thread
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def call_within(limit_s: float, function: Callable[[], Result]) -> Result:
    """Raises TimeoutError, and leaves the call behind on a thread that nobody waits for."""
    results: list[Result] = []
    errors: list[Exception] = []
    running = _thread.allocate_lock()
    running.acquire()

    def call() -> None:
        try:
            results.append(function())
        except Exception as error:
            errors.append(error)
        finally:
            running.release()

    # Not `threading`: a program may join every thread that it lists.
    _thread.start_new_thread(call, ())
    if not running.acquire(timeout=limit_s):
        raise TimeoutError(f"no answer in {limit_s:g} s")
    if errors:
        raise errors[0]
    return results[0]
