"""Find the side information that a plug-in reads from its bytecode, so that it need not declare any."""

import dis
import inspect
import sys
from collections.abc import Iterator, Set
from functools import cache
from itertools import pairwise
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

SIDE_INPUT_KEYS = ("user_features", "item_features", "trust")
"""The kinds of side information. Each is a setting, and an attribute of `Dataset` and of `TrainingSet`."""
TRANSPOSED_INPUTS = frozendict(user_features="item_features", item_features="user_features")
"""The side input that a formula reads under each name with `side=item`. Items have no trust links."""
_KEYS_BY_ATTRIBUTE = {key: key for key in SIDE_INPUT_KEYS} | {"get_user_feature": "user_features"}


class AttributeRead(NamedTuple):
    """The expression `receiver.attribute`. `is_local` is false if `receiver` is a global, or itself an attribute."""

    receiver: object
    attribute: str
    is_local: bool


def iterate_attribute_reads(code: CodeType, attributes: Set[str]) -> Iterator[AttributeRead]:
    """Yield each read of one of `attributes` in the bytecode of `code`, without its nested functions."""
    if attributes.isdisjoint(code.co_names):
        return
    for load, read in pairwise(dis.get_instructions(code)):
        if read.opname == "LOAD_ATTR" and read.argval in attributes:
            # One instruction can access two variables, of which the second is the receiver.
            receiver = load.argval[-1] if isinstance(load.argval, tuple) else load.argval
            yield AttributeRead(receiver, read.argval, "LOAD_FAST" in load.opname or load.opname == "LOAD_DEREF")


@cache
def find_read_inputs(root: Any) -> frozenset[str]:
    """Return the side inputs that a function or class reads as attributes, itself or in code that it refers to."""
    keys = set[str]()
    visited = set()
    pending = [root]
    while pending:
        value = pending.pop()
        if type(value) is FunctionType:
            value = inspect.unwrap(value)
        if id(value) in visited or not (value is root or _is_inspectable(value, root)):
            continue
        visited.add(id(value))
        if inspect.isclass(value):
            members = vars(value).values()
            pending += [
                *value.__bases__,
                *(getattr(member, "fget", getattr(member, "__func__", member)) for member in members),
            ]
        elif type(value) is FunctionType:
            codes = list(_iterate_code_objects(value.__code__))
            keys.update(*map(_find_direct_inputs, codes))
            pending += _list_references(value, {*code.co_names for code in codes})
    return frozenset(keys)


def _is_inspectable(value: object, root: Any) -> bool:
    """Whether `value` is a function or class of the user's, or a function of this package, such as a measure."""
    if type(value) is not FunctionType and not isinstance(value, type):
        return False
    if value.__module__.startswith("cupcf_cli."):
        return not isinstance(value, type)
    path = getattr(sys.modules.get(value.__module__), "__file__", None) or ""
    return value.__module__ == root.__module__ or not path.startswith((sys.prefix, sys.base_prefix))


def _iterate_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_code_objects(constant)


def _find_direct_inputs(code: CodeType) -> set[str]:
    """Return the side inputs that `code` reads from `train`, or from its first parameter after `self`.

    The attributes of any other object may be a model's own, such as its factors.
    """
    parameters = [name for name in code.co_varnames[: code.co_argcount] if name != "self"]
    receivers = {"train", *parameters[:1]}
    reads = iterate_attribute_reads(code, _KEYS_BY_ATTRIBUTE.keys())
    return {_KEYS_BY_ATTRIBUTE[read.attribute] for read in reads if read.receiver in receivers}


def _list_references(function: FunctionType, names: set[str]) -> list[object]:
    """List the values of a function's closure and of its globals among `names`, and such attributes of modules."""
    values = [function.__globals__.get(name) for name in names]
    values += [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
    modules = [value for value in values if type(value) is ModuleType]
    for module in modules:
        is_cupcf = module.__name__.startswith("cupcf_cli")  # Only getattr resolves this package's lazy exports.
        attributes = [getattr(module, name, None) if is_cupcf else vars(module).get(name) for name in names]
        modules += [value for value in attributes if type(value) is ModuleType and value not in modules]
        values += attributes
    return values
