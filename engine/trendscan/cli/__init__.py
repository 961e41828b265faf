"""The command line: it parses, calls a study, and prints. `--help` imports no array library."""

import errno
import gc
import os
import re
import sys
import warnings

from trendscan.errors import InputError


def main() -> None:
    gc.set_threshold(100_000)  # importing and tracing make many objects, and little garbage
    from trendscan.cli.commands import app

    for stream in (sys.stdout, sys.stderr):
        # A console may lack a station's letters.
        getattr(stream, "reconfigure", dict)(errors="replace")
    warnings.formatwarning = lambda message, *_, **__: f"trendscan: {message}\n"
    try:
        app(prog_name="trendscan")
    except InputError as error:
        message = "".join(letter if letter.isprintable() else " " for letter in str(error))
        message = re.sub(r"^y(?= (is|has) )", "the series", message)  # Python's name for it
        message = re.sub(r"^y(?= holds )", "the input", message)
        print(f"trendscan: {message}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        print(f"trendscan: cannot write the output: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(2)  # an ordinary exit would try to write it again
    except SystemExit as stop:
        if stop.code == 130:  # Ctrl-C: do not wait for a compilation or a tile in another thread
            os._exit(130)
        raise
    finally:
        gc.freeze()  # or exiting spends a third of a second on the libraries' objects
