"""The build backend that pip calls (PEP 517).

maturin packs either a Python extension or binaries. This builds the binaries first, and hands them to
maturin as the wheel's scripts. It also writes the licence texts of the crates that are linked in.
"""

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from third_party_licenses import notices

# `tool.maturin.data` in pyproject.toml. It exists only during a build, so that maturin, run on its own,
# fails instead of packing old binaries or none.
DATA = Path("target/wheel-data")
# One of `project.license-files`. It too exists only during a build.
NOTICES = Path("THIRD-PARTY-LICENSES.txt")


class UnsupportedOperation(Exception):
    """The name by which PEP 517 lets a backend decline to make a source distribution."""


def build_sdist(sdist_directory: str, config_settings: dict[str, str] | None = None) -> str:
    raise UnsupportedOperation("accelrig is built from its repository; run scripts/wheel")


def build_wheel(
    wheel_directory: str, config_settings: dict[str, str] | None = None, metadata_directory: str | None = None
) -> str:
    if shutil.which("cargo") is None:
        sys.exit("error: building accelrig needs Rust, and there is no cargo on PATH")
    cargo_flags = ["--locked", "--profile", (config_settings or {}).get("profile", "release")]
    os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
    DATA.parent.mkdir(exist_ok=True)
    with DATA.with_suffix(".lock").open("w") as lock, tempfile.TemporaryDirectory() as out:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(DATA, ignore_errors=True)
        try:
            tag = platform_tag(stage(build_binaries(cargo_flags)))
            NOTICES.write_text(notices(), "utf-8")
            maturin = ["maturin", "build", "--interpreter", sys.executable, "--compatibility", tag]
            output_of(*maturin, *cargo_flags, "--out", out)
        finally:
            shutil.rmtree(DATA, ignore_errors=True)
            NOTICES.unlink(missing_ok=True)
        (wheel,) = Path(out).iterdir()
        shutil.move(wheel, Path(wheel_directory, wheel.name))
        return wheel.name


def output_of(*command: str | Path) -> str:
    run = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if run.returncode != 0:
        sys.exit(f"error: {command[0]} failed")
    return run.stdout


def build_binaries(cargo_flags: list[str]) -> list[Path]:
    # With the extension's package too, the crates that both use get the same features, and are built once.
    packages = ["--package", "accelrig", "--package", "accelrig-python"]
    build = ["cargo", "build", *packages, "--bins", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, output_of(*build, *cargo_flags).splitlines())
    return [Path(message["executable"]) for message in messages if message.get("executable")]


def stage(binaries: list[Path]) -> list[Path]:
    scripts = DATA / "scripts"
    scripts.mkdir(parents=True)
    for binary in binaries:
        output_of("strip", "-o", scripts / binary.name, binary)
    return list(scripts.iterdir())


def platform_tag(binaries: list[Path]) -> str:
    """The oldest glibc that runs the binaries. maturin looks only at the extension, which needs less."""
    minors = re.findall(r"\bGLIBC_2\.(\d+)", output_of("objdump", "--private-headers", *binaries))
    return f"manylinux_2_{max(map(int, minors))}" if minors else "linux"
