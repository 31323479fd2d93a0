"""A seccomp filter that forbids the ways to hold memory which no limit of a process counts."""

import errno
import struct

# Each machine's number in Linux, and its memfd_create, memfd_secret, shmget, msgget and semget.
_MACHINES = {
    "x86_64": (0xC000003E, (319, 447, 29, 68, 64)),
    "aarch64": (0xC00000B7, (279, 447, 194, 186, 190)),
}
_OTHER_CONVENTION = 0x40000000  # From here on, the calls are those of x32.

# Instructions of classic BPF, where a call's number and machine stand in its input, and the two verdicts.
_LOAD = 0x20
_JUMP_IF_EQUAL = 0x15
_JUMP_IF_AT_LEAST = 0x35
_RETURN = 0x06
_NUMBER = 0
_MACHINE = 4
_ALLOW = 0x7FFF0000
_REFUSE = 0x00050000 | errno.ENOSYS


def seccomp_filter(machine: str) -> bytes:
    """Empty for a machine whose calls are not known here."""
    if machine not in _MACHINES:
        return b""
    architecture, forbidden = _MACHINES[machine]
    refuse = _instruction(_RETURN, _REFUSE)
    program = [_instruction(_LOAD, _MACHINE), _instruction(_JUMP_IF_EQUAL, architecture, if_so=1), refuse]
    program += [
        _instruction(_LOAD, _NUMBER),
        _instruction(_JUMP_IF_AT_LEAST, _OTHER_CONVENTION, if_not=1),
        refuse,
    ]
    for number in forbidden:
        program += [_instruction(_JUMP_IF_EQUAL, number, if_not=1), refuse]
    return b"".join([*program, _instruction(_RETURN, _ALLOW)])


def _instruction(code: int, value: int, if_so: int = 0, if_not: int = 0) -> bytes:
    """A jump skips so many instructions."""
    return struct.pack("HBBI", code, if_so, if_not, value)
