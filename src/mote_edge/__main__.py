import sys

from mote_edge.cli import main

if __name__ == "__main__":
    sys.exit(main())
