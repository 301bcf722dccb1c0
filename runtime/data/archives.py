"""Unpacking a zip of photos into the scratch folder, once for each process."""

import logging
import shutil
import stat
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from mote_edge.runtime.data.listing import DEEPEST, is_content
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.scratch import scratch_folder
from mote_edge.runtime.system.wording import some

log = logging.getLogger(__name__)

ZIP_SUFFIXES = {".zip", ".tm"}  # the second is a project of Teachable Machine
MOST_MEMBERS = 500_000
_SMALL = 256 << 20  # bytes that any zip may unpack to
_MOST_GROWTH = 100
_ENCRYPTED, _UTF8 = 0x1, 0x800

_unpacked: dict[tuple[Path, int, int, int], Path] = {}
_origins: dict[str, str] = {}


def is_zip(path: Path) -> bool:
    return path.suffix.lower() in ZIP_SUFFIXES and path.is_file()


def unpacked(path: Path) -> Path:
    """Give a folder with a zip's files, or any other path as it is."""
    if not is_zip(path):
        return path
    status = path.stat()
    key = path, status.st_ino, status.st_size, status.st_mtime_ns
    if key not in _unpacked or not _unpacked[key].is_dir():
        _unpacked[key] = _unpack(path)
        _origins[str(_unpacked[key])] = as_given(path)
    return _unpacked[key]


def as_given(text: object) -> str:
    """Spell a path, or a message that holds some, as the user knows it: `fruit.zip/apple/1.jpg`."""
    spelled = str(text)
    for folder, origin in _origins.items():
        spelled = spelled.replace(folder, origin)
    return spelled


def _unpack(path: Path) -> Path:
    try:
        with zipfile.ZipFile(path) as archive:
            members = _members(archive, path)
            folder = Path(tempfile.mkdtemp(prefix="zip-", dir=scratch_folder()))
            try:
                _write(archive, members, folder, path)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        ValueError,
        NotImplementedError,
        OverflowError,
    ) as error:
        raise MoteError(
            f"{as_given(path)} is cut short, damaged or not a zip. Download or copy it again."
        ) from error
    except OSError as error:
        raise MoteError(
            f"cannot unpack {as_given(path)}: {error.strerror}. Unpack it yourself and give the folder or, "
            "if the disk is full, set TMPDIR to a folder with more room."
        ) from error
    return folder


def _members(archive: zipfile.ZipFile, path: Path) -> dict[Path, zipfile.ZipInfo]:
    """Give each file its place, having checked the limits."""

    def refusal(fault: str) -> MoteError:
        return MoteError(
            f"{as_given(path)} {fault}. If you trust it, unpack it yourself and give the folder."
        )

    if len(archive.infolist()) > MOST_MEMBERS:
        raise refusal(f"has more than {MOST_MEMBERS:,} files")
    members: dict[Path, zipfile.ZipInfo] = {}
    strays = []
    for member in archive.infolist():
        name = _name(member)
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts or stat.S_ISLNK(member.external_attr >> 16):
            strays.append(repr(name[:200]))
        elif parts and not name.endswith("/") and all(map(is_content, parts)):
            if len(parts) > DEEPEST:
                raise refusal(f"has folders more than {DEEPEST} deep")
            if member.flag_bits & _ENCRYPTED:
                raise refusal("needs a password")
            # Python puts no bound on what one read of the other kinds unpacks to.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise refusal("is packed by another method than Deflate")
            if members.setdefault(Path(*parts), member) is not member:
                strays.append(repr(name[:200]))
    if sum(each.file_size for each in members.values()) > _SMALL + _MOST_GROWTH * path.stat().st_size:
        raise refusal(f"would unpack to more than {_MOST_GROWTH} times its size")
    if strays:
        log.warning(
            "left out of %s, as links, repeated names or outside its folder: %s",
            as_given(path),
            some(strays, 5),
        )
    return members


def _name(member: zipfile.ZipInfo) -> str:
    """Windows PowerShell writes backslashes, and macOS writes UTF-8 without saying so."""
    name = member.filename
    if not member.flag_bits & _UTF8:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _write(archive: zipfile.ZipFile, members: dict[Path, zipfile.ZipInfo], folder: Path, path: Path) -> None:
    needed, free = sum(each.file_size for each in members.values()), shutil.disk_usage(folder).free
    if needed > 0.9 * free:
        raise MoteError(
            f"{as_given(path)} unpacks to {needed / 1e6:,.0f} MB, and the temporary folder has "
            f"{free / 1e6:,.0f} MB free. Set TMPDIR to a folder with more room."
        )
    with progress(f"unpacking {path.name}", len(members)) as advance:
        for place, member in members.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as packed, (folder / place).open("xb") as file:
                shutil.copyfileobj(packed, file)  # which ends at the member's stated size
            advance(1)
