"""Float32 arithmetic on a model of any dtype, without changing its weights or keeping a wider copy."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from reliability_suite.errors import first_line
from reliability_suite.models.devices import strict_float32

Result = TypeVar("Result")

_HALF = (torch.bfloat16, torch.float16)


class NeedsHalfPrecisionError(Exception):
    """The model has a kernel or a buffer that works only in half precision."""


def in_float32(compute: Callable[[], Result]) -> Result:
    """Repeat a computation that has just succeeded, so that any failure is due to the precision."""
    try:
        with strict_float32(), _WideConvolutions(), _WideOperations():
            return compute()
    except Exception as error:  # a kernel refuses a dtype with an error of its own choice
        raise NeedsHalfPrecisionError(first_line(error)) from error


class _WideOperations(TorchDispatchMode):
    """Widens each operation's inputs as it runs, and ignores every cast back to half precision."""

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.is_view:  # a copy would lose what is written through the view
            return func(*args, **kwargs)
        if func is torch.ops.aten.embedding.default:  # the rows, not the whole table
            return _widened(func(*args, **kwargs))
        if func._schema.is_mutable and _is_half(_written(func, args, kwargs)):
            raise TypeError(f"{func} writes into a tensor that is kept in half precision")
        result = _call_widened(func, args, kwargs)
        if _is_half(result):
            raise TypeError(f"{func} computes in half precision")
        return result


class _WideConvolutions(TorchFunctionMode):
    """A convolution compares its dtypes before it is dispatched."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func in (torch.conv1d, torch.conv2d, torch.conv3d):
            return _call_widened(func, args, kwargs or {})
        return func(*args, **kwargs or {})


def _written(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    declared = func._schema.arguments
    given = {argument.name: value for argument, value in zip(declared, args, strict=False)} | dict(kwargs)
    return [given.get(each.name) for each in declared if each.alias_info and each.alias_info.is_write]


def _call_widened(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return func(*_widened(args), **{name: _widened(value) for name, value in kwargs.items()})


def _is_half(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_half, value))
    return isinstance(value, Tensor) and value.dtype in _HALF


def _widened(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_widened(part) for part in value]
    if isinstance(value, torch.dtype) and value in _HALF:
        return torch.float32
    return value.float() if _is_half(value) else value
