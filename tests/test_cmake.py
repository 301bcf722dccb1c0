"""The device-side build, into a temporary prefix."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.miniatures import contents, write_video

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")


def run(*command, succeeds=True, **settings):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **settings)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return " ".join((done.stdout + done.stderr).split())


@pytest.fixture
def configure(tmp_path):
    def configure(bundle, *settings, **options):
        python = f"-DPython3_EXECUTABLE={sys.executable}"
        return run(
            "cmake",
            "-S",
            ROOT,
            "-B",
            tmp_path / "build",
            python,
            f"-DMOTE_BUNDLE={bundle}",
            *settings,
            **options,
        )

    return configure


def unit_of(prefix):
    path = prefix / "lib/systemd/system/mote-edge.service"
    return path, dict(line.split("=", 1) for line in path.read_text().splitlines() if "=" in line)


def test_build_test_install_and_serve(configure, bundles, tmp_path):
    build, prefix = tmp_path / "build", tmp_path / "my prefix"
    video = write_video(tmp_path / 'a "$x" 100%.mp4', ["blue"] * 5 + ["red"] * 5 + ["green"] * 5)
    for bundle in (bundles(tasks=2), bundles()):  # the second replaces the first
        settings = (
            f"-DCMAKE_INSTALL_PREFIX={prefix}",
            f"-DMOTE_SOURCE={video}",
            "-DMOTE_STREAM_ARGS=--max-frames 10",
        )
        configure(bundle.name, *settings, cwd=bundle.parent)
        assert "onnxruntime gives its features" in run("cmake", "--build", build)
        assert "100% tests passed" in run("ctest", "--test-dir", build)
        run("cmake", "--install", build, umask=0o077)
    assert all(
        each.stat().st_mode & 0o004 for each in (prefix, prefix / "share", *(prefix / "share").rglob("*"))
    )
    path, unit = unit_of(prefix)
    assert contents(prefix / "share/mote-edge/bundle") == contents(bundles())
    assert (unit["DynamicUser"], unit["Restart"], "video" in unit["SupplementaryGroups"]) == (
        "yes",
        "always",
        True,
    )
    command = shlex.split(unit["ExecStart"].replace("%%", "%").replace("$$", "$"))
    assert command[:4] == [sys.executable, "-m", "mote_edge", "stream"]
    lines = subprocess.run(command, cwd="/", capture_output=True, check=True).stdout.splitlines()
    assert [json.loads(line)["label"] for line in lines] == ["blue", "red"]
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed, so the unit was not verified")
    assert "mote-edge" not in run("systemd-analyze", "verify", path)


def test_the_service_takes_a_settings_file(configure, bundle, tmp_path):
    video, credentials = write_video(tmp_path / "a.mp4", ["blue", "red"]), tmp_path / "credentials"
    settings = tmp_path / "my 100% till.toml"
    settings.write_text(f"source = '{video}'")
    flags = (f"-DMOTE_CONFIG={settings}", "-DMOTE_EVENTS_ONLY=OFF", f"-DCMAKE_INSTALL_PREFIX={tmp_path}")
    configure(bundle, *flags)
    run("cmake", "--install", tmp_path / "build")
    path, unit = unit_of(tmp_path)
    name, file = unit["LoadCredential"].replace("%%", "%").split(":", 1)
    credentials.mkdir()
    shutil.copy(file, credentials / name)  # as systemd does
    command = shlex.split(unit["ExecStart"].replace("${CREDENTIALS_DIRECTORY}", str(credentials)))
    lines = subprocess.run(command, cwd="/", capture_output=True, check=True).stdout.splitlines()
    assert [json.loads(line)["label"] for line in lines] == ["blue", "red"]
    if shutil.which("systemd-analyze"):
        assert "mote-edge" not in run("systemd-analyze", "verify", path)


def test_engines_go_where_the_service_looks_under_another_prefix_and_destdir(configure, bundle, tmp_path):
    configure(bundle, "-DMOTE_SOURCE=none", "-DMOTE_STREAM_ARGS=--teach --http 8080")
    (tmp_path / "build/engines").mkdir()
    (tmp_path / "build/engines/a.engine").write_text("plan")
    run(
        "cmake",
        "--install",
        tmp_path / "build",
        "--prefix",
        "/opt/x",
        env={**os.environ, "DESTDIR": str(tmp_path)},
    )
    assert contents(tmp_path / "opt/x/share/mote-edge/engines") == {"a.engine": b"plan"}
    assert "--source" not in unit_of(tmp_path / "opt/x")[1]["ExecStart"]  # or the page could add no camera
    assert (
        "=/var/cache/mote-edge:/opt/x/share/mote-edge/engines" in unit_of(tmp_path / "opt/x")[0].read_text()
    )


def test_a_damaged_bundle_fails_every_step_and_replaces_nothing(configure, bundle, tmp_path):
    build, copy = tmp_path / "build", shutil.copytree(bundle, tmp_path / "bundle")
    configure(copy, f"-DCMAKE_INSTALL_PREFIX={tmp_path / 'prefix'}")
    run("cmake", "--install", build)
    before = contents(tmp_path / "prefix")
    next(copy.glob("adapters-*")).write_bytes(b"cut")
    assert "is damaged" in run("cmake", "--build", build, succeeds=False)
    run("ctest", "--test-dir", build, succeeds=False)
    assert "is damaged" in run("cmake", "--install", build, succeeds=False)
    assert contents(tmp_path / "prefix") == before


def test_a_missing_backend_fails_the_build_and_the_install(configure, bundle, tmp_path):
    configure(bundle, "-DMOTE_BACKEND=tensorrt", f"-DCMAKE_INSTALL_PREFIX={tmp_path / 'prefix'}")
    run("cmake", "--install", tmp_path / "build", succeeds=False)
    assert contents(tmp_path / "prefix") == {}
    assert "cannot use the backend tensorrt" in run("cmake", "--build", tmp_path / "build", succeeds=False)


def test_configuring_names_what_is_missing(configure, bundle, tmp_path):
    assert "is not a bundle" in configure(tmp_path, succeeds=False)
    assert "absolute path" in configure(bundle, "-DMOTE_SOURCE=a.mp4", succeeds=False)
    assert "no password" in configure(bundle, "-DMOTE_SOURCE=rtsp://me:secret@camera/", succeeds=False)
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    bare = f"-DPython3_EXECUTABLE={tmp_path / 'bare/bin/python'}"
    assert "mote-edge is not installed for" in configure(bundle, bare, "-DMOTE_SOURCE=0", succeeds=False)


def test_the_service_reaches_a_csi_camera_and_keeps_what_it_was_taught(configure, bundle, tmp_path):
    (tmp_path / "csi.toml").write_text("source = 'nvarguscamerasrc ! nvvidconv'")
    taught, units = tmp_path / "share/mote-edge/bundle/.taught", []
    for config in ("", tmp_path / "csi.toml"):
        configure(bundle, f"-DMOTE_CONFIG={config}", f"-DCMAKE_INSTALL_PREFIX={tmp_path}")
        said = run("cmake", "--install", tmp_path / "build")
        (taught / str(len(units))).write_text("taught")
        units.append(unit_of(tmp_path)[1])
    assert [(unit["After"], unit["BindPaths"], unit.get("PartOf")) for unit in units] == [
        ("nvargus-daemon.service", "-/tmp/argus_socket", None),
        ("nvargus-daemon.service", "/tmp/argus_socket", "nvargus-daemon.service"),
    ]
    assert (units[1]["ReadWritePaths"], sorted(filter(str.isdigit, contents(taught)))) == (
        f'"-{taught}"',
        ["0", "1"],
    )
    assert "join the `video` group" in said or (taught.group(), taught.stat().st_mode & 0o2070) == (
        "video",
        0o2070,
    )
    if shutil.which("systemd-analyze"):
        assert "mote-edge" not in run("systemd-analyze", "verify", unit_of(tmp_path)[0])


def test_no_secret_is_installed_and_the_devices_own_stay_private(configure, bundle, tmp_path):
    given, taught = shutil.copytree(bundle, tmp_path / "given"), tmp_path / "share/mote-edge/bundle/.taught"
    (given / ".taught").mkdir()
    for name in ("secret", "key", "examples"):
        (given / ".taught" / name).write_text("the builder's")
    configure(given, f"-DCMAKE_INSTALL_PREFIX={tmp_path}")
    run("cmake", "--install", tmp_path / "build")
    assert contents(taught) == {"examples": b"the builder's"}
    for name in ("secret", "key", "examples"):
        (taught / name).write_text("the device's")
    before = (taught / "examples").stat().st_ino  # a running service has it open
    run("cmake", "--install", tmp_path / "build")
    assert (set(contents(taught).values()), (taught / "examples").stat().st_ino) == (
        {b"the device's"},
        before,
    )
    assert [(taught / name).stat().st_mode & 0o004 for name in ("secret", "key", "examples")] == [0, 0, 4]
