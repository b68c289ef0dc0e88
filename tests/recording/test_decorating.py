import asyncio
import contextlib
import copy
import functools
import inspect
import pickle
import threading
import time

import pytest

import pyxphi
from tests.support.recorded import assert_strictly_nested, recorded


@pyxphi.region
def scale(value: float, /, factor=2, *, offset=0) -> float:
    """Scales."""
    return value * factor + offset


class Solver:
    @pyxphi.region("step")
    def step(self, amount):
        return self, amount

    @pyxphi.region(kind="io")
    @classmethod
    def load(cls):
        return cls

    @pyxphi.region
    @staticmethod
    def helper(value):
        return value

    @property
    @pyxphi.region()
    def size(self):
        return 3


def test_a_decorated_function_is_still_itself():
    assert scale(3, offset=1) == 7
    assert (scale.__name__, scale.__doc__, scale.__defaults__) == ("scale", "Scales.", (2,))
    assert str(inspect.signature(scale)) == "(value: float, /, factor=2, *, offset=0) -> float"
    assert pickle.loads(pickle.dumps(scale)) is scale
    assert copy.deepcopy(scale) is scale
    assert pickle.loads(pickle.dumps(Solver().step))(1)[1] == 1


def test_a_function_wrapped_by_a_call_pickles_with_its_region(tmp_path):
    twin = pickle.loads(pickle.dumps(pyxphi.region("sum", flops=2)(functools.partial(max, 1))))
    with recorded(tmp_path) as result:
        assert twin(5) == 5
    assert result.profile.calls.to_dict() == {"sum": 1}


def test_methods_of_every_sort(tmp_path):
    solver = Solver()
    with recorded(tmp_path) as result:
        assert solver.step(4) == (solver, 4)
        assert solver.load() is Solver
        assert solver.helper(5) == 5
        assert solver.size == 3
        with pytest.raises(TypeError):
            scale(None)
    assert result.events.region.tolist() == ["step", "load", "helper", "size", "scale"]
    assert result.profile.kind["load"] == "io"
    assert not result.events.open.any()


def test_a_class_is_refused():
    with pytest.raises(pyxphi.InputError, match="function or a method"):
        pyxphi.region(Solver)


def test_a_generator_is_timed_while_it_runs_and_counted_once(tmp_path):
    @pyxphi.region
    def produce():
        with pyxphi.region("inside"):
            for number in range(3):
                time.sleep(0.002)
                yield number

    with recorded(tmp_path) as result:
        for _ in produce():
            with pyxphi.region("consume"):
                pass
    assert inspect.isgeneratorfunction(produce)
    assert result.profile.calls.to_dict() == {"produce": 1, "inside": 1, "consume": 3}
    assert result.profile.total_s["inside"] >= 0.006
    assert (result.events[result.events.region == "consume"].depth == 0).all()
    assert_strictly_nested(result.events)


def test_a_generators_protocol_is_passed_on(tmp_path):
    closed = []

    @pyxphi.region
    def echo():
        try:
            sent = yield "ready"
            try:
                yield sent
            except KeyError:
                return "caught"
        finally:
            closed.append(True)

    @contextlib.contextmanager
    @pyxphi.region
    def manager():
        yield 1

    with recorded(tmp_path) as result, manager():
        first, second = echo(), echo()
        assert (next(first), first.send(5), next(second)) == ("ready", 5, "ready")
        with pytest.raises(StopIteration, match="caught"):
            first.throw(KeyError())
        second.close()
    assert closed == [True, True]
    assert result.profile.calls.to_dict() == {"echo": 2, "manager": 1}
    assert not result.events.open.any()


def test_plain_generators_may_interleave_and_move_to_another_thread(tmp_path):
    def hold(name):
        with pyxphi.region(name):
            yield

    with recorded(tmp_path) as result:
        first, second = hold("first"), hold("second")
        next(first), next(second), next(first, None)
        thread = threading.Thread(target=next, args=(second, None))
        thread.start()
        thread.join()
    assert result.profile.calls.to_dict() == {"first": 1, "second": 1}
    assert not result.events.open.any()
    assert_strictly_nested(result.events)


def test_concurrent_tasks_each_get_their_own_time(tmp_path):
    spans = []

    @pyxphi.region
    async def fetch(duration_s):
        start_s = time.monotonic()
        with pyxphi.region("wait"):
            await asyncio.sleep(duration_s)
        spans.append(time.monotonic() - start_s)
        return duration_s

    @pyxphi.region
    async def stream():
        for number in range(2):
            yield await fetch(0.001 * number)

    async def main():
        gathered = await asyncio.gather(fetch(0.01), fetch(0.03), fetch(0.02))
        return gathered + [item async for item in stream()]

    with recorded(tmp_path) as result, pyxphi.region("program"):
        assert asyncio.run(main()) == [0.01, 0.03, 0.02, 0, 0.001]
    assert inspect.iscoroutinefunction(fetch)
    assert inspect.isasyncgenfunction(stream)
    assert result.profile.calls.to_dict() == {"program": 1, "fetch": 5, "wait": 5, "stream": 1}
    assert result.profile.recursive_calls.sum() == 0
    assert 0.06 <= result.profile.total_s["wait"] <= sum(spans) <= result.profile.total_s["fetch"]
    assert_strictly_nested(result.events)


def test_cancelled_tasks_end_their_regions_and_lanes_are_reused(tmp_path):
    async def main():
        for _ in range(50):
            task = asyncio.create_task(pyxphi.region("sleep")(asyncio.sleep)(60))
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    with recorded(tmp_path) as result:
        asyncio.run(main())
    assert (result.profile.calls["sleep"], result.profile.open_calls["sleep"]) == (50, 0)
    assert result.events.thread.nunique() == 1
