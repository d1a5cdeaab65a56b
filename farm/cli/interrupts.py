"""Makes Ctrl-C end a command, wherever it lands."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Raised at once, it would land in the hook itself, and be dropped again.
_SECONDS_UNTIL_REPEATED = 0.05


@contextmanager
def interrupts_kept() -> Iterator[None]:
    """Python drops an exception that a finaliser or a native library's callback cannot pass on."""
    usual, repeats = sys.unraisablehook, list[threading.Timer]()

    def dropped(it: "sys.UnraisableHookArgs") -> None:
        if not issubclass(it.exc_type, KeyboardInterrupt):
            usual(it)
            return
        repeat = threading.Timer(_SECONDS_UNTIL_REPEATED, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
        repeats.append(repeat)
        repeat.start()

    sys.unraisablehook = dropped
    try:
        yield
    finally:
        sys.unraisablehook = usual
        for repeat in repeats:
            repeat.cancel()
