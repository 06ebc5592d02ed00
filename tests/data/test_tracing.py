"""A traced function returns what the function does, and shares its key only with equivalent functions."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from cupcf_cli.data.tracing import pure, trace_function

WEIGHTS = np.arange(9.0)


def create_argument():
    return SimpleNamespace(a=np.array([3.0, 1, 2]), b=np.array([1.0, 5, 2]))


def mutate_in_place(r):
    difference = r.a - r.b
    alias = difference
    difference *= 2
    difference.sort()
    return alias


def catch_tracing_error(r):
    try:
        return r.a * float(r.b.max())
    except TypeError:
        return r.a


@pytest.mark.parametrize(
    "function",
    [
        lambda r: np.where(r.a > r.b, 1 / r.a, -abs(r.b)) ** 2,
        lambda r: np.clip(expit(r.a), a_min=0.8, a_max=None).astype(np.float32)[::-1],
        lambda r: np.maximum.reduce(np.stack([r.a, r.b])),
        lambda r: pure(lambda a, factor: np.array([factor * value for value in a]))(r.a, 2),
        mutate_in_place,
    ],
)
def test_numpy_operations_are_traced(function):
    traced_function = trace_function(function)
    assert traced_function.key is not None
    assert traced_function(create_argument()).tolist() == function(create_argument()).tolist()


@pytest.mark.parametrize(
    "function",
    [
        lambda r: WEIGHTS[r.a.astype(int)],
        lambda r: r.a * WEIGHTS[:3],
        lambda r: r.a if r.a.sum() > 1 else r.b,
        lambda r: r.a if isinstance(r.a, np.ndarray) else r.b,
        lambda r: np.frompyfunc(lambda a: a * WEIGHTS[1], 1, 1)(r.a),
        lambda r: np.array([a + b for a, b in zip(r.a, r.b, strict=True)]),
        catch_tracing_error,
    ],
)
def test_untraceable_function_has_no_key_and_is_called_directly(function):
    traced_function = trace_function(function)
    assert traced_function.key is None
    assert traced_function(create_argument()).tolist() == function(create_argument()).tolist()


def test_key_depends_on_constants_and_not_on_code():
    keys = [trace_function(lambda r, value=value: r.a / value).key for value in (0.0, -0.0, 0, 1, np.float32(1))]
    assert len(set(keys)) == 5
    assert trace_function(lambda pair: np.divide(pair.a, 1)).key == keys[3]


def test_static_attributes_are_in_the_key_only_if_a_step_can_read_them():
    multiply = pure(lambda r: r.a * r.factor)
    double = pure(lambda a: 2 * a)
    assert (
        trace_function(multiply, factor=1).key
        == trace_function(multiply, factor=1).key
        != trace_function(multiply, factor=2).key
    )
    assert trace_function(lambda r: double(r.a), factor=1).key == trace_function(lambda r: double(r.a), factor=2).key
