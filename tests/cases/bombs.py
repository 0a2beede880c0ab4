"""Small or sparse files that are past a limit once read."""

import gzip
import json
import zipfile
import zlib

MEGABYTE = 2**20


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def gzip_bomb(path, line, megabytes):
    """A gzip file may be many in a row, so one megabyte is packed only once."""
    path.write_bytes(gzip.compress(b"x\n") + gzip.compress(line * (MEGABYTE // len(line))) * megabytes)


def add_zip_bomb(path, name, megabytes):
    """Adds a member of spaces. A block that is flushed in full can be repeated, which zipfile would not do."""
    packer, block = zlib.compressobj(9, wbits=-15), b" " * MEGABYTE
    packed = (packer.compress(block) + packer.flush(zlib.Z_FULL_FLUSH)) * megabytes + packer.flush()
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(name, packed)
        member = archive.getinfo(name)
        member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, megabytes * MEGABYTE


def certificate_bomb(path, stated, megabytes):
    """Its arrays say that they have `stated` bytes, and unpack to `megabytes`."""
    arrays = [{"name": f"a{i}", "type": "uint8", "shape": [size]} for i, size in enumerate(stated)]
    with zipfile.ZipFile(path, "w") as archive:
        description = {"format": "verified-bounds certificate", "version": 2, "arrays": arrays}
        archive.writestr("certificate.json", json.dumps(description))
    for array in arrays:
        add_zip_bomb(path, array["name"], megabytes)
