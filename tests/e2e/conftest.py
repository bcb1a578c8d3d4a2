"""Fixtures for the tests that drive built programs and compare them with reference implementations."""

import os
import shutil
from pathlib import Path

import pytest
from harness import CHAT_MODEL, download


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that use a published model, directly, through another fixture or by naming it in a parameter."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if {"chat_model", "gpt2_model"} & {*item.fixturenames, *(p for p in parameters if isinstance(p, str))}:
            item.add_marker(pytest.mark.real_weights)


def folder_from_environment(name):
    if not os.environ.get(name):
        pytest.skip(f"{name} is not set")
    return Path(os.environ[name])


@pytest.fixture(scope="session")
def test_data():
    """Public test suites that the repository does not ship (docs/testing.md)."""
    return folder_from_environment("PACELINE_TEST_DATA")


@pytest.fixture(scope="session")
def chat_model():
    return download(CHAT_MODEL)


@pytest.fixture(scope="session")
def agent_model():
    """SmolLM2-1.7B-Instruct, which is too large to download for every run."""
    return folder_from_environment("PACELINE_AGENT_MODEL")


@pytest.fixture(scope="session")
def gpt2_model():
    return download("openai-community/gpt2")


@pytest.fixture(scope="session")
def llama_cpp():
    """The folder that holds llama.cpp's programs."""
    if os.environ.get("PACELINE_LLAMA_CPP"):
        return Path(os.environ["PACELINE_LLAMA_CPP"])
    quantize = shutil.which("llama-quantize")
    if not quantize:
        pytest.skip("llama.cpp is not on PATH")
    return Path(quantize).parent
