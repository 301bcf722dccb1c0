"""The fakes are worth something only while their names and signatures are the real bindings'."""

import enum
import inspect
import re

import pytest

from tests import fake_cuda
from tests.fake_tensorrt import make_tensorrt


def public(thing):
    return {name: value for name, value in vars(thing).items() if not name.startswith("_")}


def parameters(method):
    return list(inspect.signature(method).parameters)[1:]


def takes(overload, names):
    """Tell whether a real signature starts with these parameters, and has defaults for the rest."""
    declared = re.findall(r", (\w+): ([^,]*)", overload)
    given, rest = declared[: len(names)], declared[len(names) :]
    return [name for name, _ in given] == names and all("=" in kind for _, kind in rest)


def test_the_fake_cuda_is_the_real_ones_subset():
    real = pytest.importorskip("cuda.bindings.runtime")
    for name, fake in public(fake_cuda.Runtime).items():
        theirs = getattr(real, name)
        if inspect.isfunction(fake):
            assert parameters(fake) == list(inspect.signature(theirs).parameters), name
        elif isinstance(fake, enum.EnumMeta):
            assert {each.name: each.value for each in fake} == {
                each.name: getattr(theirs, each.name).value for each in fake
            }
        elif inspect.isclass(fake):
            assert {field: type(getattr(theirs(), field)) for field in public(fake)} == fake.__annotations__
        else:
            assert fake == theirs


def test_the_fake_tensorrt_is_the_real_ones_subset():
    real = pytest.importorskip("tensorrt_rtx")
    compared = []
    for name, fake in public(make_tensorrt(fake_cuda.Gpu())).items():
        members = fake.__members__ if isinstance(fake, enum.EnumMeta) else public(fake)
        if "__init__" in vars(fake) and not isinstance(fake, enum.EnumMeta):
            members = {**members, "__init__": fake.__init__}
        for member, value in members.items():
            theirs = getattr(getattr(real, name), member)
            if inspect.isfunction(value):  # pybind11 gives each overload's signature in the docstring
                overloads = re.findall(rf"{member}\(self: [\w.]+(.*)\) ->", theirs.__doc__)
                assert any(takes(each, parameters(value)) for each in overloads), (name, member)
                compared.append(member)
            elif isinstance(value, enum.EnumMeta):
                assert set(value.__members__) <= set(theirs.__members__)
    assert {"execute_async_v3", "build_serialized_network", "__init__"} <= set(compared)
