"""The command line: arguments in, one library call, output."""

import sys

try:
    from dpmbias.cli._main import main
except KeyboardInterrupt:  # Before `main` can see to it.
    sys.stderr.write("interrupted\n")
    sys.exit(130)

__all__ = ["main"]
