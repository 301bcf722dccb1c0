"""`python -m export build` is `mote-edge export build`."""

import sys

from mote_edge.cli import main

if __name__ == "__main__":
    sys.exit(main(["export", *sys.argv[1:]]))
