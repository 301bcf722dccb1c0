"""`python runtime/run_stream.py --source SOURCE` is `mote-edge stream --source SOURCE`."""

import sys

from mote_edge.cli import main

if __name__ == "__main__":
    sys.exit(main(["stream", *sys.argv[1:]]))
