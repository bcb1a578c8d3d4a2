"""Installs and packages the build, and uses the result from outside the tree."""

import json
import os
import re
import shlex
import shutil

import pytest
from harness import BUILD, PACELINE, ROOT, paceline, run
from tiny_models import write_model

PROMPT = "Once upon a time"


def defined_symbols(*args):
    return set(re.findall(r"^\w+ \w ([^@\s]+)", run("nm", "-g", "--defined-only", *args).stdout, re.M))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if "PACELINE_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("a library built with sanitizers does not link into a plain program")
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "moved")


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.rglob("libpaceline.a")).parent


@pytest.fixture(scope="module")
def check_example(prefix, tmp_path_factory):
    """Checks that a build of the example prints what the installed command does."""
    model = write_model(tmp_path_factory.mktemp("model"))
    wanted = run(prefix / "bin/paceline", "run", "-m", model, "--raw", "--temp", 0, "-n", 32, "--json", PROMPT).stdout

    def check(program, shared, **options):
        assert run(program, model, PROMPT, **options).stdout == json.loads(wanted)["text"] != ""
        assert ("libpaceline.so.0" in run("readelf", "-d", program).stdout) == shared

    return check


def test_both_libraries_define_the_public_functions_and_nothing_else(prefix, libdir):
    headers = "".join(path.read_text() for path in prefix.glob("include/paceline/*.h"))
    declared = set(re.findall(r"PL_API[^(\n]*\b(pl_\w+)\(", headers))
    for args in (["-D", libdir / "libpaceline.so"], [libdir / "libpaceline.a"]):
        assert defined_symbols(*args) == declared


@pytest.mark.parametrize("shared", [True, False])
def test_the_example_builds_with_pkg_config(libdir, check_example, tmp_path, shared):
    query = ["--cflags", "--libs", "paceline", *([] if shared else ["--static"])]
    flags = run("pkg-config", *query, env={"PKG_CONFIG_PATH": libdir / "pkgconfig"}).stdout
    flags = flags if shared else flags.replace("-lpaceline", "-l:libpaceline.a")
    source = shutil.copy(ROOT / "examples/complete.c", tmp_path)
    run("cc", "-std=c99", "-Wall", "-pedantic", "-Werror", source, *shlex.split(flags), "-o", tmp_path / "complete")
    check_example(tmp_path / "complete", shared, env={"LD_LIBRARY_PATH": libdir})


def test_the_example_with_two_models_prints_what_each_says_alone(tmp_path_factory):
    models = [write_model(tmp_path_factory.mktemp("model"), seed=seed) for seed in (1, 2)]
    alone = [run(BUILD / "complete_example", model, PROMPT).stdout for model in models]
    assert alone[0] != alone[1]
    assert run(BUILD / "two_models_example", *models, PROMPT).stdout == f"{alone[0]}\n{alone[1]}\n"


def test_the_example_builds_with_cmake(prefix, check_example, tmp_path):
    source = shutil.copytree(ROOT / "examples", tmp_path / "source")
    run("cmake", "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path, "--target", "all", "complete_static")
    check_example(tmp_path / "complete", shared=True)
    check_example(tmp_path / "complete_static", shared=False)


@pytest.fixture(scope="module")
def packages(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    return folder


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*")}


@pytest.mark.parametrize("kind", ["tar.gz", "deb"])
def test_a_package_holds_the_whole_install_and_works(packages, prefix, libdir, check_example, tmp_path, kind):
    if kind == "deb" and not shutil.which("dpkg-shlibdeps"):
        pytest.skip("dpkg-dev is not installed")
    [package] = packages.glob(f"*.{kind}")
    if kind == "deb":
        run("dpkg-deb", "--extract", package, tmp_path)
        assert "libjansson4" in run("dpkg-deb", "--field", package, "Depends").stdout
        assert "ldconfig" in run("dpkg-deb", "--info", package, "postinst").stdout
    else:
        run("tar", "-xf", package, "-C", tmp_path)
    [root] = tmp_path.iterdir()
    assert files_in(root) == files_in(prefix)
    assert run(root / "bin/paceline", "--version").stdout == paceline("--version").stdout

    lib = root / libdir.relative_to(prefix)
    only_ours = {"PKG_CONFIG_LIBDIR": lib / "pkgconfig", "PKG_CONFIG_PATH": ""}
    flags = run("pkg-config", "--cflags", "--libs", "paceline", env=only_ours).stdout
    run("cc", root / "share/doc/paceline/examples/complete.c", *shlex.split(flags), "-o", tmp_path / "complete")
    check_example(tmp_path / "complete", shared=True, env={"LD_LIBRARY_PATH": lib})


def test_the_man_page_has_every_command_and_flag(prefix):
    page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=500n", prefix / "share/man/man1/paceline.1")
    assert page.stderr == ""
    text = " ".join(page.stdout.split())
    commands = re.findall(r"^  (\w+)", paceline("--help").stdout, re.M)
    assert "serve" in commands
    for command in commands:
        assert f"PACELINE {command.upper()}" in text
        for entry in re.findall(r"^  -.*(?:\n   .*)*", paceline(command, "--help").stdout, re.M):
            assert " ".join(entry.split()) in text


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("p", "pull perplexity"),
        ("help se", "serve"),
        ("serve --api", "--api-key --api-key-file"),
        ("run --api", ""),
        ("run --kv-type ", "k12v8 f16 q8_0"),
        ("run --draft = o", "off"),
        ("run --draft-depth ", "auto"),
        ("run -m ", ""),
    ],
)
def test_completion_offers_commands_flags_and_values(prefix, typed, offered):
    script = 'source "$0"; COMP_WORDS=(paceline "$@"); COMP_CWORD=$#; _paceline; echo "${COMPREPLY[*]}"'
    source = prefix / "share/bash-completion/completions/paceline"
    path = {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
    assert run("bash", "-c", script, source, *typed.split(" "), env=path).stdout == offered + "\n"


def test_no_internal_function_takes_the_name_of_a_dependency_s():
    """The linker would pick ours without a word."""
    libraries = re.findall(r"=> (/\S+)", run("ldd", PACELINE).stdout)
    ours, theirs = defined_symbols(BUILD / "libpaceline_internal.a"), defined_symbols("-D", *libraries)
    assert "pl_version" in ours and "curl_easy_init" in theirs
    assert not ours & theirs
