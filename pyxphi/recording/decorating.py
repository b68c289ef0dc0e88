"""Wraps each sort of callable in a region, so that it still is that sort of callable."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from pyxphi.errors import InputError
from pyxphi.recording._recorder import Region, TimedFunction


def decorate(region: Region, function: Any) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(region, function.__func__))
    if isinstance(function, type) or not callable(function):
        raise InputError(f"a region decorates a function or a method, not {function!r}")
    wrapper: Callable[..., Any]
    if inspect.iscoroutinefunction(function):
        wrapper = _timed_coroutine(region, function)
    elif inspect.isgeneratorfunction(function):
        wrapper = _timed_generator(region, function)
    elif inspect.isasyncgenfunction(function):
        wrapper = _timed_async_generator(region, function)
    else:
        wrapper = TimedFunction(region, function)
    return functools.update_wrapper(wrapper, function)


def reduce_timed_function(region: Region, timed: Any) -> str | tuple[Any, ...]:
    """Pickle by name where the name leads to the wrapper, as it does after `@region`."""
    name = getattr(timed, "__qualname__", "")
    found = sys.modules.get(getattr(timed, "__module__", ""))
    for part in name.split("."):
        found = getattr(found, part, None)
    return name if found is timed else (decorate, (region, timed.__wrapped__))


def _timed_coroutine(region: Region, function: Callable[..., Any]) -> Callable[..., Any]:
    async def timed(*args: Any, **kwargs: Any) -> Any:
        with region:
            return await function(*args, **kwargs)

    return timed


class _Pieces:
    """Times a generator while it runs, and not while its consumer does."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._suspended: list[Region] = []

    def __enter__(self) -> None:
        if not self._suspended:
            self._region.__enter__()
        for region in self._suspended:
            region._resume()

    def __exit__(self, *exception: object) -> None:
        self._suspended = self._region._suspend()


def _timed_generator(region: Region, function: Callable[..., Any]) -> Callable[..., Any]:
    def timed(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator, piece = function(*args, **kwargs), _Pieces(region)
        advance, argument = generator.send, None
        while True:
            try:
                with piece:
                    # In a list, so that this frame does not keep the item alive while it waits.
                    item = [advance(argument)]
            except StopIteration as stop:
                return stop.value
            try:
                advance, argument = generator.send, (yield item.pop())
            except GeneratorExit:
                with piece:
                    generator.close()
                raise
            except BaseException as error:
                advance, argument = generator.throw, error

    return timed


def _timed_async_generator(region: Region, function: Callable[..., Any]) -> Callable[..., Any]:
    async def timed(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator, piece = function(*args, **kwargs), _Pieces(region)
        advance, argument = generator.asend, None
        while True:
            try:
                with piece:
                    item = [await advance(argument)]
            except StopAsyncIteration:
                return
            try:
                advance, argument = generator.asend, (yield item.pop())
            except GeneratorExit:
                with piece:
                    await generator.aclose()
                raise
            except BaseException as error:
                advance, argument = generator.athrow, error

    return timed
