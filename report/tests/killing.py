"""Runs a command on copies of ./baselines, killing it one step later each time, until it ends.

Usage: killing.py SIGNAL ARGUMENT...    The copies are at-1, at-2 and so on.
"""

import os
import shutil
import signal
import sys
from itertools import count

import gpuxfer
import gpuxfer.cli.running
from gpuxfer.cli.main import main

CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir")


def run_until(last, folder):
    steps = count(1)

    def watch(event, arguments):
        changes = event in CHANGES or (event == "open" and arguments[2] & os.O_CREAT)
        if changes and folder in str(arguments[0]) and next(steps) == last:
            os.kill(os.getpid(), signal.Signals[sys.argv[1]])

    sys.addaudithook(watch)
    try:
        main([*sys.argv[2:], "--baselines", folder])
    except SystemExit as ended:
        os._exit(ended.code or int(next(steps) <= last) * 100)


if __name__ == "__main__":
    gpuxfer.show_baseline()  # So that no child has to load the code.
    for step in range(1, 500):
        shutil.copytree("baselines", f"at-{step}")
        if not (child := os.fork()):
            run_until(step, f"at-{step}")
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 100:
            sys.exit(0)
    sys.exit("The command never ended by itself.")
