import struct

import numba
import numpy as np
import pytest

import explainer as ex
from explainer.layouts import TARGETS, catalog, parse_c, parse_rust

TEXTURE = catalog.layout("cudaTextureDesc")
VULKAN = catalog.layout("CooperativeMatrixPropertiesKHR", TARGETS[0])
MIXED = parse_rust("""
pub const Level_LOW: Level = 1; pub type Level = u8;
#[repr(C)] struct Point { x: i16, y: f32 }
#[repr(C)] union Bits { whole: u32, halves: [u16; 2] }
#[repr(C)] struct Mixed { self_: bool, level: Level, points: [Point; 2], bits: Bits, big: i128 }
""").layout("Mixed")


def test_values_land_at_their_offsets_and_the_rest_is_zero():
    data = TEXTURE.pack(
        addressMode=["cudaAddressModeBorder", 1, 0], borderColor=np.array([0.5, 0, 0, 1]), sRGB=-1
    )
    assert data == struct.pack("<3I2Ii4f", 3, 1, 0, 0, 0, -1, 0.5, 0, 0, 1) + bytes(32)
    assert TEXTURE.unpack(data)["addressMode"][:2] == ["cudaAddressModeBorder", "cudaAddressModeClamp"]


def test_the_vulkan_struct_carries_its_own_tag():
    assert VULKAN.pack() == struct.pack("<I", 1000506001) + bytes(52)
    assert VULKAN.pack(s_type=0) == bytes(56)
    assert VULKAN.pack(scope="SUBGROUP") == VULKAN.pack(scope="VK_SCOPE_SUBGROUP_KHR") == VULKAN.pack(scope=3)


def test_nested_values_come_back():
    points = [{"x": -2, "y": 1.5}, {"x": 3, "y": 0.0}]
    data = MIXED.pack(self_=True, level="Level_LOW", points=points, bits={"halves": [1, 1]}, big=-(2**100))
    values = MIXED.unpack(data)
    assert (values["points"], values["bits"]["whole"], values["big"]) == (points, 65537, -(2**100))
    assert values["level"] == "Level_LOW" and MIXED.pack(**values) == data


def test_bit_fields_and_anonymous_members_pack_as_in_c():
    layout = parse_c("struct S { int a:3; unsigned b:7; union { char c; short d; }; };").layout(
        "S", TARGETS[0]
    )
    assert layout.pack(a=-1, b=64, d=258) == bytes([0b111, 0b10, 2, 1])
    assert layout.unpack(layout.pack(a=-4, b=127, c=5)) == {"a": -4, "b": 127, "c": 5, "d": 5}
    with pytest.raises(ex.InputError, match="out of range"):
        layout.pack(a=4)


@pytest.mark.parametrize(
    ("layout", "values", "message"),
    [
        (TEXTURE, {"maxAnisotropy": -1}, "maxAnisotropy: -1 is out of range"),
        (TEXTURE, {"sRGB": 2**31}, "out of range"),
        (TEXTURE, {"sRGB": 1.5}, "whole number"),
        (TEXTURE, {"mipmapLevelBias": 1e39}, "out of range"),
        (TEXTURE, {"filterMode": 2}, "no variant"),
        (TEXTURE, {"filterMode": "cudaFilterModeLiner"}, "did you mean 'cudaFilterModeLinear'"),
        (TEXTURE, {"borderColor": [1, 2]}, "4 values"),
        (TEXTURE, {"srgb": 1}, "unknown field"),
        (catalog.layout("hipResourceViewDesc", TARGETS[4]), {"width": 2**32}, "out of range"),
        (MIXED, {"self_": 2}, "out of range"),
        (MIXED, {"points": [{}, {"x": 2**15}]}, r"points\[1\].x"),
        (MIXED, {"bits": {"whole": 1, "halves": [2, 2]}}, "shares its bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_value_is_refused(layout, values, message):
    with pytest.raises(ex.InputError, match=message):
        layout.pack(**values)


def test_unpack_wants_the_right_number_of_bytes():
    with pytest.raises(ex.InputError, match=r"72 bytes.*got 68"):
        TEXTURE.unpack(bytes(68))


@pytest.mark.parametrize("target", TARGETS)
def test_the_dtype_reads_what_pack_wrote(target):
    layout = catalog.layout("DML_BINDING_TABLE_DESC", target)
    (record,) = np.frombuffer(
        layout.pack(GPUDescriptorHandle={"ptr": 2**40}, SizeInDescriptors=7), layout.dtype
    )
    assert (record["GPUDescriptorHandle"]["ptr"], record["SizeInDescriptors"]) == (2**40, 7)


def test_compiled_and_simulated_kernels_take_an_array_of_it():
    def fill(descriptions):
        descriptions[1].borderColor[2] = descriptions[1]["sRGB"] + 0.5

    for run in (numba.njit(fill), lambda array: ex.simulate(fill, 1, 1, array).raise_if_failed()):
        array = np.frombuffer(TEXTURE.pack(sRGB=2) * 2, TEXTURE.dtype).copy()
        run(array)
        assert TEXTURE.unpack(array[1].tobytes())["borderColor"] == [0, 0, 2.5, 0]
