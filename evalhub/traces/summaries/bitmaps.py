"""Sets of observations' ids, as one bitmap for each block of ids."""

import zlib
from collections.abc import Iterable, Iterator
from itertools import compress

# A change to this needs a migration that empties the summaries.
BLOCK_SIZE = 4096
_AS_FLAGS = bytes.maketrans(b"01", b"\0\1")


class Ids(dict[int, int]):
    """The bits of each block, by its number."""

    @classmethod
    def of_blocks(cls, blocks: Iterable[int]) -> "Ids":
        """Every id that these blocks could have."""
        return cls.fromkeys(blocks, (1 << BLOCK_SIZE) - 1)  # type: ignore[return-value]

    @classmethod
    def of(cls, ids: Iterable[int]) -> "Ids":
        return cls.joining((id // BLOCK_SIZE, 1 << id % BLOCK_SIZE) for id in ids)

    @classmethod
    def joining(cls, parts: Iterable[tuple[int, int]]) -> "Ids":
        """The parts are blocks with some of their bits."""
        ids = cls()
        for block, bits in parts:
            ids[block] = ids.get(block, 0) | bits
        return ids

    def __and__(self, other: "Ids") -> "Ids":
        return Ids({block: both for block, bits in self.items() if (both := bits & other.get(block, 0))})

    def __add__(self, other: "Ids") -> "Ids":
        return Ids.joining([*self.items(), *other.items()])

    def __sub__(self, other: "Ids") -> "Ids":
        return Ids({block: left for block, bits in self.items() if (left := bits & ~other.get(block, 0))})

    @property
    def size(self) -> int:
        return sum(bits.bit_count() for bits in self.values())


def ids_of(block: int) -> range:
    return range(block * BLOCK_SIZE, (block + 1) * BLOCK_SIZE)


def listed(block: int, bits: int) -> Iterator[int]:
    return compress(ids_of(block), f"{bits:b}"[::-1].encode().translate(_AS_FLAGS))


def pack(ids: Iterable[int]) -> bytes:
    """The stored form of some ids of one block."""
    bits = bytearray(BLOCK_SIZE // 8)
    for id in ids:
        bits[id % BLOCK_SIZE >> 3] |= 1 << (id & 7)
    # With a small window, setting the compressor up takes a fraction of the time.
    packer = zlib.compressobj(1, wbits=-9, memLevel=2)
    return packer.compress(bits) + packer.flush()


def unpack(packed: bytes | memoryview) -> int:
    return int.from_bytes(zlib.decompress(packed, -9, BLOCK_SIZE // 8), "little")
