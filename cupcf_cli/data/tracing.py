"""Trace what a function computes, so that its result can be cached safely.

A measure's formula runs once for each block of users, and each time it passes functions such as
`lambda r: abs(r.a - r.b) ** power`. Evaluating those again for every block is slow. But neither the
function object nor its code determines the result, since `power` may be a global or a loop variable.

So the function is first called with a tracer, which records every NumPy operation and every constant.
That list of steps is the cache key, and the result comes from replaying the same steps. A function that
cannot be traced, such as one that branches on its data, is never cached.
"""

import functools
import operator
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_TRACEABLE_UFUNC_MODULES = "numpy", "scipy.special"
"""Other ufuncs may wrap Python functions, which could read any state."""

_untraceable_code: set[Any] = set()
"""Code that has failed to trace. Not retrying it saves time, and changes no result."""


class _Step(NamedTuple):
    operation: Callable[..., Any]
    args: Any
    kwargs: Any


@dataclass(frozen=True)
class TracedFunction:
    """A function of one argument, with its trace. Equal keys imply equal results, unless they are None."""

    function: Callable[[Any], Any]
    key: tuple[tuple[_Step, ...], Any, Any] | None = None
    """The steps, the encoded return value, and `static_attributes` if a step can read them."""
    static_attributes: Mapping[str, Any] = field(default_factory=dict)
    """The attributes that the argument had during tracing, and must have in every call."""

    def __call__(self, argument: Any) -> Any:
        if self.key is None:
            return self.function(argument)
        steps, return_value, _ = self.key
        results = [argument]
        try:
            for operation, args, kwargs in steps:
                results.append(operation(*_decode_value(args, results), **dict(_decode_value(kwargs, results))))
        except Exception:
            self.function(argument)  # Raise from the function itself, so that the traceback has the failing line.
            raise
        return _decode_value(return_value, results)


def trace_function(function: Callable[[Any], Any], **static_attributes: Any) -> TracedFunction:
    """Trace `function`. Its argument has `static_attributes` as concrete values, and any other attribute is traced."""
    code = getattr(function, "__code__", type(function))
    if code in _untraceable_code:
        return TracedFunction(function, None, static_attributes)
    tape = _Tape()
    argument = _Tracer(tape, 0)
    vars(argument).update(static_attributes)
    try:
        return_value = tape.encode_value(function(argument))
    except Exception:
        tape.has_failed = True
    if tape.has_failed:
        _untraceable_code.add(code)
        return TracedFunction(function, None, static_attributes)
    # The static attributes that the function read are among the steps' constants. But a step that receives the whole
    # argument, as a pure function may, can read any of them untraced.
    readable_attributes = tuple(static_attributes.items()) if tape.argument_escapes else ()
    return TracedFunction(function, (tuple(tape.steps), return_value, readable_attributes), static_attributes)


def pure[Function: Callable[..., Any]](function: Function) -> Function:
    """Declare that a function's result depends only on its arguments, so that it may be cached.

    Terms, scores and features that consist of NumPy operations need no declaration. Use it on any other function
    that they call, such as one compiled with numba or one that loops in Python.

    Args:
        function: A function that reads no mutable state, and has no side effects.

    Returns:
        A wrapper that behaves like `function`, and is traced as a single operation.
    """

    @functools.wraps(function)
    def call_or_trace(*args: Any, **kwargs: Any) -> Any:
        for argument in (*args, *kwargs.values()):
            if type(argument) is _Tracer:
                return argument._tape.add_step(function, args, kwargs)
        return function(*args, **kwargs)

    vars(call_or_trace)["is_pure"] = True
    return cast(Function, call_or_trace)


class _Tape:
    """The steps of one trace. Result 0 is the argument, and result i + 1 is that of step i."""

    def __init__(self) -> None:
        self.steps: list[_Step] = []
        self.has_failed = False
        self.argument_escapes = False

    def add_step(self, operation: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        had_escaped = self.argument_escapes
        self.steps.append(_Step(operation, self.encode_value(args), self.encode_value(tuple(kwargs.items()))))
        if operation is getattr:  # This reads only the attribute that the step names.
            self.argument_escapes = had_escaped
        return _Tracer(self, len(self.steps))

    def abort(self) -> NoReturn:
        self.has_failed = True  # The flag persists even if the function catches the exception.
        raise TypeError("this function cannot be traced")

    def encode_value(self, value: Any) -> Any:
        """Return a hashable form of a step's argument: an earlier result, a sequence or a constant."""
        value_type = type(value)
        if value_type is _Tracer and value._tape is self:
            self.argument_escapes |= value._result_index == 0
            return _Tracer, value._result_index
        if value_type is tuple or value_type is list:
            return value_type, tuple(map(self.encode_value, value))
        if value_type is slice:
            return slice, self.encode_value((value.start, value.stop, value.step))
        if value is None or value is ... or isinstance(value, int | float | str | np.generic | np.dtype | type):
            return None, value, repr(value)  # The repr distinguishes 1 from 1.0, and 0.0 from -0.0.
        if value_type is FunctionType and vars(value).get("is_pure"):
            return None, value, ""
        return self.abort()


def _decode_value(encoded_value: Any, results: list[Any]) -> Any:
    value_type, content = encoded_value[:2]
    if value_type is None:
        return content
    if value_type is _Tracer:
        return results[content]
    if value_type is slice:
        return slice(*_decode_value(content, results))
    return value_type(_decode_value(element, results) for element in content)


class _Tracer(NDArrayOperatorsMixin):
    """A placeholder for the result of one step. Each operation on it adds a step to the tape."""

    def __init__(self, tape: _Tape, result_index: int) -> None:
        vars(self).update(_tape=tape, _result_index=result_index)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._tape.add_step(getattr, (self, name), {})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._tape.add_step(operator.call, (self, *args), kwargs)

    def __getitem__(self, index: Any) -> Any:
        return self._tape.add_step(operator.getitem, (self, index), {})

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._tape.add_step(function, args, kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        modules = map(sys.modules.get, _TRACEABLE_UFUNC_MODULES)
        if not any(getattr(module, ufunc.__name__, None) is ufunc for module in modules):
            self._tape.abort()
        return self._tape.add_step(ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs)

    def _abort_trace(self, *args: Any, **kwargs: Any) -> Any:
        self._tape.abort()

    # These operations need concrete values.
    __array__ = __bool__ = __float__ = __index__ = __iter__ = __len__ = __repr__ = _abort_trace
    __setattr__ = __setitem__ = _abort_trace
    __class__ = property(_abort_trace)  # isinstance() reads this.
