"""What a file may ask of us. The limits sit well above real use and are checked before allocating."""

from rfsense.core.errors import InputError

MAX_DIMENSIONS = 8
MAX_CHANNELS = 65_536
MAX_COLUMNS = 1 << 22
MAX_LINE_CHARACTERS = 1 << 26
MAX_VARIABLES = 100_000
MAX_CHUNKS = 10_000
MAX_ARRAY_HEADER_BYTES = 10_000
MAX_METADATA_BYTES = 512 << 20
MAX_LOADED_BYTES = 4 << 30
MAX_UNPACKED_BYTES = 64 << 30
MAX_EXPANSION = 100
ALWAYS_UNPACKED_BYTES = 64 << 20


def check_limit(what: str, value: int, limit: int, fix: str) -> None:
    """Refuse a file whose ``what`` (a plural noun) number more than ``limit``."""
    if value > limit:
        raise InputError(f"too many {what}: {value:,}, over the limit of {limit:,}; {fix}")


def check_dimensions(count: int) -> None:
    """Refuse an array with more axes than any recording has."""
    check_limit("dimensions", count, MAX_DIMENSIONS, "reshape the array")


def check_loadable(size: int) -> None:
    """Refuse a file too large for a format that has to be held in memory whole."""
    fix = "save it as SigMF, .npy or HDF5, which are read in blocks"
    check_limit("bytes to load at once", size, MAX_LOADED_BYTES, fix)


def check_expansion(packed: int, unpacked: int) -> None:
    """Refuse compressed data that grow as no measurement does: noise hardly compresses."""
    fix = "if it is a real recording, store it uncompressed"
    check_limit("decompressed bytes", unpacked, MAX_UNPACKED_BYTES, fix)
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{packed:,} bytes decompress to {unpacked:,}, over the limit of {MAX_EXPANSION} times; {fix}"
        )
