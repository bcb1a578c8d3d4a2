"""Decoders and encoders against llama.cpp's gguf package and its C library, by equality."""

import ctypes
import importlib
import sys
import types

import numpy as np
import pytest
from harness import probe
from llama_cpp_converter import SOURCE

TYPES = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS"]
LOW_BIT = ["IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]
LOW_BIT += ["MXFP4", "NVFP4", "Q1_0", "Q2_0", "TQ1_0", "TQ2_0"]
TYPES += ["Q2_K", "Q3_K", *LOW_BIT]


@pytest.fixture(scope="module")
def gguf():
    """The copy in llama.cpp's source, since the published package lacks the newest types."""
    sys.modules["current_gguf"] = package = types.ModuleType("current_gguf")
    package.__path__ = [str(SOURCE / "gguf-py/gguf")]
    return importlib.import_module("current_gguf.quants")


def random_blocks(gguf, name):
    size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]][1]
    return np.random.default_rng(1).integers(0, 256, 501 * size, dtype=np.uint8)


def convert(folder, verb, name, data, dtype):
    data.tofile(folder / "in")
    probe("quant", verb, name, folder / "in", folder / "out")
    return np.fromfile(folder / "out", dtype)


@pytest.mark.parametrize("name", TYPES)
def test_decoders_equal_the_gguf_package(tmp_path, gguf, name):
    kind = gguf.GGMLQuantizationType[name]
    if name in ("F16", "BF16"):
        blocks = np.arange(65536 + 7).astype(np.uint16).view(np.uint8)
    else:
        blocks = random_blocks(gguf, name)
    with np.errstate(all="ignore"):
        wanted = gguf.dequantize(blocks, kind)
    assert np.isfinite(wanted).mean() > 0.9
    np.testing.assert_array_equal(convert(tmp_path, "decode", name, blocks, np.float32), wanted)


@pytest.mark.parametrize("name", LOW_BIT)
def test_decoders_equal_ggml(tmp_path, llama_cpp, gguf, name):
    paths = [folder / "libggml-base.so" for folder in (llama_cpp, llama_cpp.parent / "lib")]
    library = next((ctypes.CDLL(path) for path in paths if path.exists()), None)
    dequantize = getattr(library, f"dequantize_row_{name.lower()}", None)
    if not dequantize:
        pytest.skip("this llama.cpp has no shared library with the type")
    blocks = random_blocks(gguf, name)
    ours = convert(tmp_path, "decode", name, blocks, np.float32)
    wanted = np.empty_like(ours)
    dequantize(blocks.ctypes, wanted.ctypes, ctypes.c_int64(wanted.size))
    np.testing.assert_array_equal(ours, wanted)


def values_to_encode():
    random = np.random.default_rng(2)
    scaled = random.standard_normal((4000, 32)) * 10 ** random.uniform(-12, 4, (4000, 1))
    halves = random.integers(-254, 255, (500, 32)) / 2
    halves[:, 5] = 127
    opposite_extremes = random.integers(-3, 4, (500, 32))
    every_half = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    between_halves = (every_half + np.append(every_half[1:], every_half[-1])) / 2
    parts = [
        scaled,
        halves,
        np.nextafter(halves.astype(np.float32), 0),
        opposite_extremes,
        between_halves,
        np.zeros(32),
    ]
    return np.concatenate([part.ravel() for part in parts]).astype(np.float32)


@pytest.mark.parametrize("name", ["F32", "F16", "BF16", "Q8_0", "Q5_0", "Q4_0"])
def test_encoders_give_the_bytes_of_the_gguf_package(tmp_path, gguf, name):
    values = values_to_encode()
    wanted = gguf.quantize(values, gguf.GGMLQuantizationType[name]).view(np.uint8)
    np.testing.assert_array_equal(convert(tmp_path, "encode", name, values, np.uint8), wanted)
