"""`python -m elmstream` is the `elmstream` command."""

import sys

from elmstream.cli import main

if __name__ == "__main__":
    sys.exit(main())
