"""Open the bytes of a file, which may be gzipped or a member of a ZIP archive."""

import gzip
import io
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple
from zipfile import ZipFile

from rulewood.core import format_list
from rulewood_service.errors import SourceError

MAX_UNCOMPRESSED_BYTES = 2 << 30
# Real workbooks and tables have a compression ratio of about 10.
_MAX_COMPRESSION_RATIO = 100
# Up to this uncompressed size, any compression ratio is accepted.
_RATIO_EXEMPT_BYTES = 100 << 20
_DOCUMENTATION_SUFFIXES = (".names", ".md", ".pdf", ".html", ".doc", ".docx")
_DOCUMENTATION_STEMS = ("readme", "license", "licence", "index")
_ENCRYPTED_FLAG = 0x1


class InputFile(NamedTuple):
    """A file on disk, or the member `member_name` of the ZIP archive at `path`."""

    path: Path
    member_name: str | None = None

    @property
    def suffix(self) -> str:
        """The lowercase suffix that indicates the format."""
        return Path((self.member_name or self.path.name).lower().removesuffix(".gz")).suffix

    def open_bytes(self) -> IO[bytes]:
        """Open the decompressed content for reading."""
        if self.member_name is not None:
            with ZipFile(self.path) as archive:
                return archive.open(self.member_name)
        if self.path.suffix.lower() == ".gz":
            return io.BufferedReader(gzip.open(self.path))
        return self.path.open("rb")

    def find_sibling(self, suffix: str) -> InputFile | None:
        """Return the file that has the same directory and stem as this one and ends in `suffix`, if it exists."""
        if self.member_name is None:
            sibling_path = self.path.with_name(self.path.name.removesuffix(".gz")).with_suffix(suffix)
            return InputFile(sibling_path) if sibling_path.is_file() else None
        sibling_name = str(PurePosixPath(self.member_name).with_suffix(suffix))
        with ZipFile(self.path) as archive:
            return InputFile(self.path, sibling_name) if sibling_name in archive.namelist() else None


def locate_input_file(path: Path) -> InputFile:
    """Return the file at `path`, or the only table in it if it is a ZIP archive."""
    if path.suffix.lower() != ".zip":
        return InputFile(path)
    with ZipFile(path) as archive:
        check_uncompressed_size(archive, path.stat().st_size)
        members = [member for member in archive.infolist() if not member.is_dir()]
    if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
        raise SourceError("it is encrypted. Extract the table, and read that file")
    names = [member.filename for member in members if not PurePosixPath(member.filename).name.startswith(".")]
    table_names = [name for name in names if not _is_documentation(name)] or names
    if not table_names:
        raise SourceError("it is empty")
    if len(table_names) > 1:
        raise SourceError(f"it has several files: {format_list(table_names)}. Extract one, and read that file")
    return InputFile(path, table_names[0])


def check_uncompressed_size(archive: ZipFile, compressed_bytes: int) -> None:
    """Raise `SourceError` if a ZIP archive could be a decompression bomb."""
    uncompressed_bytes = sum(member.file_size for member in archive.infolist())
    ratio_limit = max(_MAX_COMPRESSION_RATIO * compressed_bytes, _RATIO_EXEMPT_BYTES)
    limit = min(MAX_UNCOMPRESSED_BYTES, ratio_limit)
    if uncompressed_bytes > limit:
        raise SourceError(
            f"it unpacks to {uncompressed_bytes >> 20:,} MiB, and the limit is {limit >> 20:,}. "
            "Save the table as an uncompressed CSV file"
        )


def _is_documentation(member_name: str) -> bool:
    path = PurePosixPath(member_name.lower())
    return path.suffix in _DOCUMENTATION_SUFFIXES or (path.stem in _DOCUMENTATION_STEMS and path.suffix in ("", ".txt"))
