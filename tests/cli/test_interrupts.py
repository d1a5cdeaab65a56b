import subprocess
import sys

COMMAND_WITH_A_FINALISER = """
import time
from farm.cli.app import app, main

class Finalised:
    def __del__(self):
        raise {}

@app.command()
def work():
    Finalised()
    time.sleep({})
    print("went on")

main()
"""


def run(error, seconds):
    program = COMMAND_WITH_A_FINALISER.format(error, seconds)
    return subprocess.run([sys.executable, "-c", program, "work"], capture_output=True, text=True)


def test_an_interrupt_that_python_would_drop_still_ends_the_command_quietly():
    done = run("KeyboardInterrupt", 30)
    assert done.returncode == 130
    assert done.stdout == ""
    assert done.stderr.strip() == ""


def test_any_other_dropped_exception_is_shown_and_ends_nothing():
    done = run("ValueError('a leak')", 0.2)
    assert done.returncode == 0
    assert done.stdout == "went on\n"
    assert "a leak" in done.stderr
