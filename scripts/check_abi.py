"""Fails if the library would break a program built against abi/libpaceline.xml. --record adds what is new to that."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

RECORD = Path("abi/libpaceline.xml")
ABIDIFF = ["abidiff", "--harmless", "--no-default-suppression"]  # a renamed field is harmless only to binaries
ABIDW = ["abidw", "--no-architecture", "--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--no-elf-needed"]


def describe(folder: Path) -> Path:
    """Describes a stand-in with empty functions, which needs no build. A test checks the real one for its symbols."""
    headers = "".join(path.read_text() for path in sorted(Path("include/paceline").glob("*.h")))
    declarations = re.findall(r"^PL_API [^;]*", headers, re.M)
    source = Path("abi/constants.c").read_text() + "".join(f"{each} {{}}\n" for each in declarations)
    # abidw follows a pointer only to a struct that the unit uses whole.
    source += "static pl_drafter drafter __attribute__((used));\n"
    (folder / "api.c").write_text(source)
    include = Path("include").resolve()
    compiler = ["cc", "-g", "-w", "-shared", "-fPIC", "-fvisibility=hidden", f"-I{include}", "api.c", "-o", "api.so"]
    subprocess.run(compiler, cwd=folder, check=True)
    subprocess.run([*ABIDW, "--type-id-style", "hash", "--out-file", "api.xml", "api.so"], cwd=folder, check=True)
    return folder / "api.xml"


def definitions(root: ElementTree.Element, tag: str) -> dict[str, ElementTree.Element]:
    return {each.attrib["name"]: each for each in root.iter(tag) if len(each)}


def drop_appended_fields(struct: ElementTree.Element, old: ElementTree.Element) -> None:
    """A struct that starts with `size` may grow, though not into its padding, where an old program has garbage."""
    old_bits = old.attrib["size-in-bits"]
    for member in struct[len(old) :]:
        if old[0][0].get("name") == "size" and int(member.attrib["layout-offset-in-bits"]) >= int(old_bits):
            struct.remove(member)
            struct.set("size-in-bits", old_bits)


def drop_additions(description: Path, out: Path) -> None:
    """abidiff can suppress these itself, but then also overlooks other changes to the same types."""
    root, record = ElementTree.parse(description).getroot(), ElementTree.parse(RECORD).getroot()
    structs, enums = definitions(record, "class-decl"), definitions(record, "enum-decl")
    for name, struct in definitions(root, "class-decl").items():
        drop_appended_fields(struct, structs.get(name, struct))
    for name, enum in definitions(root, "enum-decl").items():
        del enum[len(enums.get(name, enum)) :]
    # abidiff recognises its format by the root's first attribute in single quotes.
    out.write_text(ElementTree.tostring(root, encoding="unicode").replace('"', "'"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true")
    record = parser.parse_args().record
    with tempfile.TemporaryDirectory() as scratch:
        try:
            description, trimmed = describe(Path(scratch)), Path(scratch, "trimmed.xml")
            drop_additions(description, trimmed)
            subprocess.run([*ABIDIFF, "--no-added-syms", RECORD, trimmed], check=True)
        except subprocess.CalledProcessError:
            print("This change breaks the ABI.", file=sys.stderr)
            return 1
        if record:
            shutil.copy(description, RECORD)
        elif subprocess.run([*ABIDIFF, RECORD, description]).returncode:
            print(f"The ABI has grown compatibly. To promise that too, run {sys.argv[0]} --record", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
