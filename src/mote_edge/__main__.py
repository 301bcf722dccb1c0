import sys


def main() -> int:
    """The command line, which answers Ctrl-C even before it has loaded."""
    try:
        from mote_edge import cli

        return cli.main()
    except KeyboardInterrupt:
        print("error: interrupted.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
