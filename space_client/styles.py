"""Each call is written once, as a coroutine. A blocking client runs it on a link that never suspends.

So one such method can't await another: what they share goes into a plain coroutine.
"""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

P = ParamSpec("P")
R = TypeVar("R")


class Blocking:
    """Its calls return their results."""


class Awaiting:
    """Its calls are awaited."""


def finish(coroutine: Coroutine[Any, Any, R]) -> R:
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: R = end.value
        return result
    raise RuntimeError("A blocking call tried to wait for an event loop.")


def _items(source: AsyncGenerator[R, None]) -> Generator[R, None, None]:
    try:
        while True:
            yield finish(source.asend(None))
    except StopAsyncIteration:
        return
    finally:
        finish(source.aclose())


class _Method:
    def __init__(self, function: Callable[..., Any], unwrap: Callable[[Any], Any]) -> None:
        self._function, self._unwrap = function, unwrap
        self.__doc__ = function.__doc__

    def _bound(self, instance: object) -> Any:
        if instance is None:
            return self._function
        bound = self._function.__get__(instance)
        if not isinstance(instance, Blocking):
            return bound
        return wraps(bound)(partial(self._run, bound))

    def _run(self, bound: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        return self._unwrap(bound(*args, **options))


class call(_Method, Generic[P, R]):
    """Decorates a method that has one result."""

    def __init__(self, function: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]) -> None:
        super().__init__(function, finish)

    @overload
    def __get__(self, instance: Blocking, owner: object) -> Callable[P, R]: ...
    @overload
    def __get__(self, instance: object, owner: object) -> Callable[P, Coroutine[Any, Any, R]]: ...
    def __get__(self, instance: object, owner: object) -> Any:
        return self._bound(instance)


class stream(_Method, Generic[P, R]):
    """Decorates a method that yields."""

    def __init__(self, function: Callable[Concatenate[Any, P], AsyncGenerator[R, None]]) -> None:
        super().__init__(function, _items)

    @overload
    def __get__(self, instance: Blocking, owner: object) -> Callable[P, Generator[R, None, None]]: ...
    @overload
    def __get__(self, instance: object, owner: object) -> Callable[P, AsyncGenerator[R, None]]: ...
    def __get__(self, instance: object, owner: object) -> Any:
        return self._bound(instance)
