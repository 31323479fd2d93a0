"""How much of a source file is read, and how a change in it is noticed."""

import hashlib

MAX_FILE_BYTES = 2**21


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
