"""`mote-edge serve`: a stream that serves HTTP by default, and needs no source."""

from argparse import ArgumentParser

from mote_edge.cli import stream


def configure(parser: ArgumentParser) -> None:
    stream.configure(parser, serving=True)
