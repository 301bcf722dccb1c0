"""Videos whose frame rate varies."""

import subprocess
from contextlib import closing

import cv2
import numpy as np
import pytest

from mote_edge.runtime.stream.sources.opening import open_source
from mote_edge.runtime.stream.sources.settings import SourceSettings
from tests.miniatures import picture, write_photo
from tests.servers import program
from tests.test_sources import web  # noqa: F401

STAMPS = [index / 30 for index in range(30)] + [1 + index / 5 for index in range(15)]


def film(path, *flags):
    """Thirty frames in a second, and then five a second. Red turns to blue at 2 s."""
    for index, stamp in enumerate(STAMPS):
        write_photo(path.parent / f"{index}.png", picture("red" if stamp < 2 else "blue", index))
    stamps = "setpts='if(lt(N,30),N,30+6*(N-30))'"
    command = ["-framerate", "30", "-i", "%d.png", "-vf", stamps, "-vsync", "vfr", "-c:v", "libx264", *flags]
    subprocess.run(
        [program("ffmpeg"), "-loglevel", "error", *command, path.name], cwd=path.parent, check=True
    )
    return path


def clocks(address):
    with closing(open_source(SourceSettings(str(address)))) as source:
        return [frame.clock for frame, _ in zip(source.frames(), range(200), strict=False)]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_frames_are_timed_by_their_stamps(tmp_path, caplog, name):
    np.testing.assert_allclose(clocks(film(tmp_path / name)), STAMPS, atol=0.002)
    assert "cut short" not in caplog.text


def test_so_are_those_of_a_video_on_a_web_server(tmp_path, web):  # noqa: F811
    film(tmp_path / "my clip.mkv")
    np.testing.assert_allclose(clocks(f"{web}/my%20clip.mkv"), STAMPS, atol=0.002)


def test_time_goes_on_where_stamps_are_missing_or_start_again(tmp_path):
    joined = tmp_path / "twice.ts"
    joined.write_bytes(film(tmp_path / "a.ts").read_bytes() * 2)
    for path, frames in ((joined, 90), (film(tmp_path / "a.h264"), 45)):
        steps = np.diff(clocks(path))
        assert (len(steps), steps.min() > 0.02, steps.max() < 0.21) == (frames - 1, True, True)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_records_events_and_the_written_video_keep_that_time(cli, bundle, tmp_path, name):
    flags = ("--bundle", bundle, "--json", "--video", tmp_path / "out.mp4")
    records = cli("stream", "--source", film(tmp_path / name), *flags).records
    np.testing.assert_allclose(
        [each["position"] for each in records if "event" not in each], STAMPS, atol=0.002
    )
    (blue,) = (each for each in records if "event" in each and each["label"] == "blue")
    assert 2.2 <= blue["position"] <= 2.6
    written = cv2.VideoCapture(str(tmp_path / "out.mp4"))
    fps, reds = written.get(cv2.CAP_PROP_FPS), []
    while (read := written.read())[0]:
        reds.append(read[1][..., 2].mean() > read[1][..., 0].mean())
    np.testing.assert_allclose([sum(reds) / fps, len(reds) / fps], [2, STAMPS[-1]], atol=1.5 / fps)
