import os
import struct
from pathlib import Path

import cv2
import pytest

from mote_edge import MoteError, read_image
from mote_edge.runtime.data import videos as clips
from mote_edge.runtime.data.folders import find_classes
from mote_edge.runtime.data.videos import MOST_FRAMES, photos_of_clip
from mote_edge.train.data.checking import check_photos
from tests.conftest import process
from tests.miniatures import contents, manifest, picture, write_classes
from tests.scenes import blurred, scene, shot_again, shown, write_clip


@pytest.mark.parametrize("name", ["a.mp4", "12:30 茶 %d.MOV", "a.mkv", "a.avi", os.fsdecode(b"caf\xe9.mp4")])
def test_a_video_gives_its_sharp_distinct_frames(tmp_path, name):
    frames = [shot_again(scene(seed), shot) for seed in (1, 2, 1) for shot in range(5)]
    frames += [blurred(scene(3)), blurred(scene(4)), scene(4)]
    clip = write_clip(tmp_path / f"clip{Path(name).suffix}", frames).rename(tmp_path / name)
    assert shown(photos_of_clip(clip), range(5)) == [1, 2, 4]


@pytest.mark.parametrize("worth_seeking", [0, 300])
def test_a_long_video_gives_a_bounded_number_from_all_along_it(tmp_path, monkeypatch, worth_seeking):
    monkeypatch.setattr(clips, "_WORTH_SEEKING", worth_seeking)
    frames = [scene(seed) if seed % 6 == 2 else blurred(scene(seed)) for seed in range(6 * MOST_FRAMES)]
    clip = write_clip(tmp_path / "a.mp4", frames)
    assert shown(photos_of_clip(clip), range(len(frames))) == list(range(2, len(frames), 6))


def test_a_phones_rotation_tag_is_applied(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", [cv2.rotate(scene(1), cv2.ROTATE_90_COUNTERCLOCKWISE)] * 2)
    data = bytearray(clip.read_bytes())
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, 0, 1 << 16, 0, -1 << 16, 0)  # the track's matrix
    clip.write_bytes(data)
    (frame,) = photos_of_clip(clip)
    assert (frame.shape, shown([frame], [1])) == (scene(1).shape, [1])


def test_a_video_with_no_sharp_frame_gives_one_and_says_so(tmp_path, caplog):
    clip = write_clip(tmp_path / "a.mp4", [blurred(scene(seed)) for seed in range(5)])
    assert len(list(photos_of_clip(clip))) == 1
    assert "a.mp4 is blurred throughout" in caplog.text


def test_broken_videos_are_named_skipped_and_counted(tmp_path, caplog):
    whole = write_clip(tmp_path / "a" / "whole.mp4", [scene(1), scene(2)]).read_bytes()
    broken = {"half.mp4": whole[: len(whole) // 2], "empty.mov": b"", "text.avi": b"some text\n" * 99}
    for name, data in broken.items():
        (tmp_path / "a" / name).write_bytes(data)
    photos = check_photos(find_classes(tmp_path), tmp_path)["a"]
    assert shown((read_image(photo.path) for photo in photos), range(3)) == [1, 2]
    assert all(f"{name}: it is cut short, or is not a video; skipped" in caplog.text for name in broken)
    assert "skipped 3 unreadable" in caplog.text


def test_no_room_for_frames_names_the_fix(tmp_path, monkeypatch):
    write_clip(tmp_path / "a" / "a.mp4", [scene(1)])
    monkeypatch.setattr(Path, "write_bytes", lambda _, data: Path("/dev/full").write_text("x"))
    with pytest.raises(MoteError, match=r"a\.mp4 .* No space left on device\. Set TMPDIR"):
        check_photos(find_classes(tmp_path), tmp_path)


def test_a_class_is_learned_from_a_video_and_its_folder_is_left_as_it_was(cli, backbone, tmp_path):
    photos, model = write_classes(tmp_path / "photos", ["red"]), tmp_path / "model"
    write_clip(photos / "blue" / "a.mp4", [picture("blue"), picture("cyan"), picture("blue")])
    before = contents(photos)
    result = cli("train", "add", photos, "--model", model, "--backbone", backbone, "--epochs", 1)
    assert (result.status, "6 photos" in result.out, contents(photos)) == (0, True, before)
    assert [each["name"] for each in manifest(model)["tasks"][0]["classes"]] == ["blue", "red"]


def test_frames_do_not_outlive_the_process(tmp_path):
    write_clip(tmp_path / "photos" / "a" / "a.mp4", [scene(1)])
    (tmp_path / "tmp").mkdir()
    script = (
        "from pathlib import Path; from mote_edge.train.data.checking import check_photos;"
        "print(check_photos({'a': [Path('photos/a/a.mp4')]}, Path())['a'][0].path)"
    )
    frame = Path(process("-c", script, cwd=tmp_path, TMPDIR=tmp_path / "tmp").out)
    assert (tmp_path / "tmp" in frame.parents, list((tmp_path / "tmp").iterdir())) == (True, [])
