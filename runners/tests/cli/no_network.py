"""Runs commands under a seccomp filter that kills a process when it asks for an internet socket."""

import ctypes
import errno
import platform
import signal
import socket
import struct
import subprocess

KILLED = -signal.SIGSYS


def forbid_sockets():
    load, jump_if_equal, finish = 0x20, 0x15, 0x06
    allow, kill, deny = 0x7FFF0000, 0x80000000, 0x00050000 | errno.EACCES
    socket_call = {"x86_64": 41, "aarch64": 198}[platform.machine()]
    # Local sockets are denied too, since a name could be looked up through one.
    steps = [
        (load, 0, 0, 0),
        (jump_if_equal, 1, 0, socket_call),
        (finish, 0, 0, allow),
        (load, 0, 0, 16),
        (jump_if_equal, 2, 0, socket.AF_INET),
        (jump_if_equal, 1, 0, socket.AF_INET6),
        (finish, 0, 0, deny),
        (finish, 0, 0, kill),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    no_new_privileges, set_seccomp, as_filter = 38, 22, 2
    prctl = ctypes.CDLL(None).prctl
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0 and prctl(set_seccomp, as_filter, program, 0, 0) == 0


def run_without_network(*command, **options):
    return subprocess.run(command, preexec_fn=forbid_sockets, **options).returncode
