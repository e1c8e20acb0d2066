"""From files as people save them to checked predictions."""

from calibrant.readers.pairing import pair
from calibrant.readers.roles import Loaded, from_frame, read, read_ranges

__all__ = ["Loaded", "from_frame", "pair", "read", "read_ranges"]
