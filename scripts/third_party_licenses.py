"""Gathers the licence texts of the crates that are linked into the wheel's binaries and extension."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

SHIPPED = ["accelrig", "accelrig-python"]
LICENSE_NAME = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
INTRODUCTION = """\
accelrig's programs and Python extension contain the Rust standard library (MIT OR Apache-2.0) and the
crates below. Each licence text follows the names of the crates that it covers."""
RULE = "=" * 80


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], encoding="utf-8")


def linked_crates() -> list[dict[str, Any]]:
    # `cargo metadata` alone would add the crates that only tests and unused features need.
    packages = [f"--package={name}" for name in SHIPPED]
    tree = cargo("tree", *packages, "--edges=normal,no-proc-macro", "--prefix=none")
    linked = set(re.findall(r"^(\S+) v(\S+)", tree, re.MULTILINE))
    metadata = json.loads(cargo("metadata", "--format-version=1", "--filter-platform=host-tuple"))
    third_party = [crate for crate in metadata["packages"] if crate["source"]]
    return [crate for crate in third_party if (crate["name"], crate["version"]) in linked]


def license_files(crate: dict[str, Any]) -> list[Path]:
    folder = Path(crate["manifest_path"]).parent
    named = [path for path in folder.iterdir() if LICENSE_NAME.match(path.name)]
    files = {file for path in named for file in [path, *path.rglob("*")] if file.is_file()}
    return sorted(files | ({folder / crate["license_file"]} if crate["license_file"] else set()))


def notices() -> str:
    """Each distinct text once, under the names of the crates that it covers."""
    crates_by_text = defaultdict(list)
    for crate in linked_crates():
        texts = [file.read_text("utf-8", errors="replace").strip("\n") for file in license_files(crate)]
        if not texts and not crate["license"]:
            sys.exit(f"error: the crate {crate['name']} states no licence, so the wheel cannot include it")
        # A few crates name a standard licence, but publish no copy of it.
        authors = ", ".join(crate["authors"]) or "its authors"
        absent = f"By {authors}. The crate has no licence file; see {crate['repository']}."
        for text in dict.fromkeys(texts or [absent]):
            crates_by_text[text].append(
                f"{crate['name']} {crate['version']} ({crate['license'] or 'see below'})"
            )
    sections = ("\n".join([RULE, *crates, RULE, "", text]) for text, crates in crates_by_text.items())
    return "\n\n".join([INTRODUCTION, *sections]) + "\n"
