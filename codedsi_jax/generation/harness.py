"""Runs one program under limits. The sandbox gives this file's text to a fresh interpreter.

It imports little, because it starts once for every sample. Its arguments are two open files: the job, and
the report. The report gets `+` once the limits hold, and the job's proof once its last step has returned.
"""

import marshal
import os
import resource
import sys


def main(job_file: int, report_file: int) -> None:
    with open(job_file, "rb") as file:
        steps, limits, user, proof, may_exit = marshal.load(file)
    if user:
        os.setgid(user)
        os.setuid(user)
    for name, wanted in limits:
        hard = resource.getrlimit(getattr(resource, name))[1]
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(getattr(resource, name), (allowed, allowed))
    module_name = "__main__" if may_exit else "sample"
    module = type(sys)(module_name)  # `types.ModuleType`, without the import.
    sys.modules[module_name] = module
    vars(module).update(exit=sys.exit, quit=sys.exit)
    # Kept now, because the sample may replace what is in `os`.
    write = os.write
    getpid = os.getpid
    process = getpid()
    sys.argv = ["sample.py"]
    write(report_file, b"+")
    write(2, b"\n")  # Starts the clock.
    os.dup2(os.open(os.devnull, os.O_WRONLY) if may_exit else 1, 2)
    try:
        for step in steps:
            exec(compile(step, "<sample>", "exec"), vars(module))
    except SystemExit as error:
        if not may_exit or error.code:
            os._exit(1)
    except BaseException as error:
        write(report_file, b"memory" if isinstance(error, MemoryError) else b"")
        os._exit(1)
    if getpid() == process:  # A forked child that gets here proves nothing.
        write(report_file, proof)
    if not may_exit:  # A program that prints its answer may still have threads at work.
        os._exit(0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
