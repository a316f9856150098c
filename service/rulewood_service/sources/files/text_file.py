"""Decode a file into blocks of complete lines."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

lazy import chardet

from rulewood_service.errors import SourceError
from rulewood_service.sources.files.input_file import InputFile

MAX_LINE_LENGTH = 16 << 20
# Without this restriction, the detector mistakes Windows-1252 for similar code pages and corrupts names.
_CANDIDATE_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030"]
_SAMPLE_BYTES = 1 << 16
# The first block is small, because it is also read to detect the dialect and the header.
_FIRST_BLOCK_LENGTH = 1 << 16
_BLOCK_LENGTH = 8 << 20


class TextFile(NamedTuple):
    """A file and its encoding."""

    file: InputFile
    encoding: str

    def open_text(self) -> io.TextIOWrapper:
        """Open a stream that decodes the file and converts each line ending to a line feed."""
        return io.TextIOWrapper(self.file.open_bytes(), self.encoding)

    def iterate_blocks(self) -> Iterator[str]:
        """Yield blocks of complete lines that end in a line feed, without byte order marks.

        Raises:
            SourceError: A line is too long or binary, or the file is not in `encoding`.
        """
        block_length = min(_FIRST_BLOCK_LENGTH, _BLOCK_LENGTH)
        with self.open_text() as stream:
            offset = 0
            try:
                while block := stream.read(block_length):
                    last_line_start = block.rfind("\n") + 1
                    block += stream.readline(MAX_LINE_LENGTH)
                    if len(block) - last_line_start >= MAX_LINE_LENGTH:
                        problem = f"is longer than the limit of {MAX_LINE_LENGTH:,} characters"
                        raise self._build_line_error(offset + last_line_start, problem)
                    if "\0" in block:
                        raise self._build_line_error(
                            offset + block.index("\0"), "has binary data. Is this a text file?"
                        )
                    offset += len(block)
                    block = block.removeprefix("\ufeff").replace("\n\ufeff", "\n")
                    yield block if block.endswith("\n") else block + "\n"
                    block_length = _BLOCK_LENGTH
            except UnicodeDecodeError as error:
                raise SourceError(
                    f"it is not text in {self.encoding}: byte 0x{error.object[error.start]:02x} is invalid. "
                    "Name its encoding with --encoding"
                ) from None

    def iterate_lines(self) -> Iterator[str]:
        """Yield each line with its line feed."""
        return chain.from_iterable(map(io.StringIO, self.iterate_blocks()))

    def _build_line_error(self, offset: int, problem: str) -> SourceError:
        """Return an error about the line at character `offset`. Counting lines only now keeps valid files fast."""
        line_number = 1
        with self.open_text() as stream:
            for start in range(0, offset, _BLOCK_LENGTH):
                line_number += stream.read(min(_BLOCK_LENGTH, offset - start)).count("\n")
        return SourceError(f"line {line_number:,} {problem}")


def detect_encoding(file: InputFile) -> str:
    """Detect the encoding from the first part of the file that is not plain ASCII."""
    with file.open_bytes() as stream:
        chunks = iter(partial(stream.read, _SAMPLE_BYTES), b"")
        sample = next((chunk for chunk in chunks if not chunk.isascii() or b"\0" in chunk), None)
        if sample is None:
            return "utf-8"
        sample += stream.read(_SAMPLE_BYTES)
    return chardet.detect(sample, include_encodings=_CANDIDATE_ENCODINGS, compat_names=False)["encoding"] or "utf-8"
