"""The command line. Each command's file has `configure(parser)`, and imports its libraries when it runs."""

import argparse
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from mote_edge.cli.options import Parser, UsageError
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.extras import missing_extra
from mote_edge.runtime.system.interrupts import stopping_on_signals
from mote_edge.runtime.system.terminal import Printable, printable

_COMMANDS = {
    "demo": "learn three small tasks, and stream a clip",
    "teach": "teach a device classes in seconds, from photos or a camera, with no torch",
    "forget": "take back what a device was taught",
    "backup": "save a whole device in one file",
    "restore": "bring a device back from a backup",
    "capture": "take photos of a class with a camera",
    "train": "teach a model new classes on a PC, with adapters",
    "export": "turn a model into a bundle, and a bundle into an update or an engine",
    "install": "apply updates or taught files to a device, or roll its bundle back",
    "stream": "label a camera, a video or a folder of photos",
    "serve": "label the pictures that programs send; with --teach, set up a whole site on the page",
    "history": "list or sum up what a stream has answered, and how well",
    "classify": "label photos",
    "eval": "measure accuracy on class folders",
    "bench": "measure milliseconds a frame",
    "experiment": "run a class-incremental protocol, and compare methods",
    "self-test": "check a bundle on this machine's backend, building its engine if need be",
    "info": "show what this machine has, and what to install",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    # OpenCV and FFmpeg would print their own version of each fault that we report.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", "400000000")  # for headers that we do not read
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    warnings.filterwarnings("ignore", module="PIL")  # of damaged metadata, which is not read
    log, handler = logging.getLogger("mote_edge"), _Messages()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with stopping_on_signals():
            words = list(sys.argv[1:] if argv is None else argv)
            arguments = _parser().parse_args(words)
            arguments.words = words  # a settings file gives way to the flags that were typed
            with redirect_stdout(Printable(sys.stdout)):
                arguments.run(arguments)
        sys.stdout.flush()
    except UsageError as error:
        sys.exit(_fail(f"{error}. See `{error.command} --help`.", status=2))
    except MoteError as error:
        return _fail(error)
    except MemoryError:
        return _fail("there is not enough memory. Close other programs, or use a smaller model.")
    except BrokenPipeError:  # such as `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}. Check the path, its permissions and the free space.")
    except (KeyboardInterrupt, Exception) as error:
        if _interrupted(error):
            return _fail("interrupted.", status=130)
        if isinstance(error, ImportError):
            return _fail(missing_extra(error))
        raise
    finally:
        log.removeHandler(handler)
    return 0


def _parser() -> argparse.ArgumentParser:
    from importlib import metadata  # slow imports wait until `main` can answer Ctrl-C

    parser = Parser(
        prog="mote-edge", description="Teach an edge camera new classes without forgetting the old."
    )
    parser.add_argument("--version", action="version", version=f"mote-edge {metadata.version('mote-edge')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        import_module(f"mote_edge.cli.{name.replace('-', '_')}").configure(
            commands.add_parser(name, help=summary, description=summary)
        )
    return parser


def _interrupted(error: BaseException | None) -> bool:
    """A library that is loading reports Ctrl-C as the cause of an error of its own."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _interrupted(error.__context__))


def _fail(message: object, status: int = 1) -> int:
    print(printable(f"error: {message}"), file=sys.stderr)
    return status


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        line = "warning: " * (record.levelno >= logging.WARNING) + record.getMessage()
        tqdm.write(printable(line), sys.stderr)
