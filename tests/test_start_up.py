import pytest

from tests.conftest import process

_CTRL_C_IN_AN_IMPORT = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)

class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise {error}

sys.meta_path.insert(0, Finder())
from mote_edge.cli import main
sys.exit(main(["classify", "a.jpg"]))
"""


@pytest.mark.parametrize(
    ("module", "error"),
    [
        ("importlib.metadata", "KeyboardInterrupt"),
        ("tqdm", "KeyboardInterrupt"),
        ("mote_edge.cli.train", "KeyboardInterrupt"),
        ("numpy", "ImportError"),  # as a compiled module reports it
        ("numpy", "RuntimeError"),
    ],
)
def test_ctrl_c_while_libraries_load_is_a_clean_stop(module, error):
    result = process("-c", _CTRL_C_IN_AN_IMPORT.format(module=module, error=error))
    assert (result.status, result.err) == (130, "error: interrupted.\n")
