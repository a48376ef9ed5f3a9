"""Copies a program or library, with its cpuid and xgetbv instructions changed into ones that trap."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

# As long as the instruction, with an opcode that no processor has. features.cc answers them.
MARKS = {"cpuid": b"\x0f\x04", "xgetbv": b"\x0f\x0a\x90"}
OPCODES = {"cpuid": b"\x0f\xa2", "xgetbv": b"\x0f\x01\xd0"}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def mark(source: Path, copy: Path) -> None:
    content = bytearray(source.read_bytes())
    text = re.search(r" \.text +\w+ +(\w+) +\w+ +(\w+)", output_of("objdump", "--section-headers", source))
    if not text:
        sys.exit(f"error: {source} has no code")
    shift = int(text[2], 16) - int(text[1], 16)
    # The same bytes also stand inside other instructions, so only a disassembler can tell.
    with subprocess.Popen(
        ["objdump", "--disassemble", "--section=.text", "--no-show-raw-insn", source], stdout=subprocess.PIPE
    ) as listing:
        found = subprocess.run(
            ["grep", "-E", r":\s(cpuid|xgetbv)\s*$"], stdin=listing.stdout, capture_output=True, check=True
        )
    if listing.returncode:
        sys.exit(f"error: objdump could not read all of {source}")
    for address, name in (line.split() for line in found.stdout.decode().splitlines()):
        start = int(address.rstrip(":"), 16) + shift
        if not content.startswith(OPCODES[name], start):
            sys.exit(f"error: {source} has no {name} at {address}")
        content[start : start + len(MARKS[name])] = MARKS[name]
    copy.unlink(missing_ok=True)
    copy.write_bytes(content)
    shutil.copymode(source, copy)


if __name__ == "__main__":
    mark(Path(sys.argv[1]), Path(sys.argv[2]))
