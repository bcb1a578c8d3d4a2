"""The ABI check, on edited copies of the headers."""

import shutil
import sys

import pytest
from harness import ROOT, run

pytestmark = pytest.mark.skipif(not shutil.which("abidiff"), reason="abigail-tools is not installed")

APPEND = ("} pl_stats;", "double added; } pl_stats;")
BREAKS = {
    "a function removed": [("PL_API void pl_free", "void pl_free")],
    "a parameter added": [("int timeout_ms);", "int timeout_ms, int flags);")],
    "a field inserted": [("double ttft_ms;", "double added, ttft_ms;")],
    "a field renamed": [("double ttft_ms;", "double first_ms;")],
    "a type changed beside an appended field": [APPEND, ("double ttft_ms;", "int64_t ttft_ms;")],
    "a field appended in padding": [("} pl_fill_stats;", "int32_t added; } pl_fill_stats;")],
    "a field appended to a struct without a size": [("} pl_candidate;", "double added; } pl_candidate;")],
    "an enum renumbered": [("PL_TIER_DISK = 2", "PL_TIER_DISK = 3")],
    "a constant changed": [("PL_DRAFT_MAX_DEPTH = 32", "PL_DRAFT_MAX_DEPTH = 64")],
    "a drafter's callback changed": [("(*dispose)(void *group)", "(*dispose)(void *group, int how)")],
    "a drafter's argument changed": [("float floor;", "double floor;")],
}
ADDITIONS = {
    "a field": [APPEND],
    "a function": [("PL_API void pl_free", "PL_API int pl_added(void);\nPL_API void pl_free")],
    "an enum's value": [("PL_TIER_DISK = 2", "PL_TIER_DISK = 2, PL_TIER_ADDED = 3")],
}


@pytest.fixture
def check(tmp_path, monkeypatch):
    for folder in ("abi", "include"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)

    def edit_and_check(edits, *flags, expect):
        for old, new in edits:
            [header] = [path for path in tmp_path.glob("include/*/*.h") if path.read_text().count(old) == 1]
            header.write_text(header.read_text().replace(old, new))
        return run(sys.executable, ROOT / "scripts/check_abi.py", *flags, expect=expect).stderr

    return edit_and_check


@pytest.mark.parametrize("change", BREAKS)
def test_a_break_cannot_be_recorded(check, change):
    assert "breaks the ABI" in check(BREAKS[change], "--record", expect=1)


@pytest.mark.parametrize("change", ADDITIONS)
def test_an_addition_passes_once_recorded_and_is_then_a_promise(check, change):
    assert "--record" in check(ADDITIONS[change], expect=1)
    check([], "--record", expect=0)
    check([], expect=0)
    assert "breaks the ABI" in check([(new, old) for old, new in ADDITIONS[change]], expect=1)
