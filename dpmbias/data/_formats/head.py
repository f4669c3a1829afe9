"""The beginning and end of a file, by which each format knows its own."""

import os
import re
import zlib
from contextlib import suppress

from dpmbias.data._filenames import suffix_of
from dpmbias.data._parsers import HEAD_BYTES, decode

_XML_TAG = re.compile(r"<!--.*?(?:-->|$)|<(\w[\w.:-]*)", re.S)
_BYTES_AT_ONCE = 2**20
_FIRST_MAT_VARIABLE = 136  # bytes from the start of the file


class Head:
    """A file's first bytes, with a JSON file's last ones too. `is_whole` if there are no more."""

    def __init__(self, path: str) -> None:
        self.path, self.suffix = path, suffix_of(path)
        with open(path, "rb", buffering=0) as file:
            self.content = file.read(HEAD_BYTES)
            self.is_whole = len(self.content) < HEAD_BYTES
            if self.suffix == ".json" and not self.is_whole:
                file.seek(-HEAD_BYTES, os.SEEK_END)
                self.content += file.read()
        self.text = "" if self.suffix == ".mat" else decode(self.content)
        if self.suffix not in (".csv", ".tsv", ".txt"):  # In a table, a tab is an empty cell.
            self.text = self.text.lstrip()
        if not self.suffix and self.text.startswith("<"):  # Stanford Dogs names its VOC files so.
            self.suffix = ".xml"

    def xml_root(self) -> str:
        return next((match[1] for match in _XML_TAG.finditer(self.text) if match[1]), "")

    def mat_names(self) -> bytes:
        """The start of a MATLAB file's first variable, where its name and fields are."""
        with suppress(zlib.error):
            return zlib.decompressobj().decompress(self.content[_FIRST_MAT_VARIABLE:], HEAD_BYTES)
        return self.content

    def file_contains(self, word: bytes) -> bool:
        """This may read all of the file."""
        with suppress(OSError), open(self.path, "rb") as file:
            text = b""
            while part := file.read(_BYTES_AT_ONCE):
                if word in (text := text[-len(word) :] + part.replace(b"\0", b"")):
                    return True
        return False
