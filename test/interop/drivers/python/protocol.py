"""The command line that the Python drivers share. It is described in ../README.md."""

import sys
from collections.abc import Callable, Iterator

Produce = Callable[[str, str, str], None]
Read = Callable[[str, str, int, int, list[int]], None]
Group = Callable[[str, str, str, str, int], None]
Transact = Callable[[str, str], None]


def input_records() -> Iterator[tuple[bytes, bytes | None]]:
    for line in sys.stdin.buffer:
        key, separator, value = line.rstrip(b"\n").partition(b"=")
        yield key, value if separator else None


def show(offset: int | None, key: bytes | None, value: bytes | None) -> None:
    text = (key or b"") + (b"" if value is None else b"=" + value)
    print(f"{offset}:{text.decode()}", flush=True)


def main(produce: Produce, read: Read, group: Group, transact: Transact) -> None:
    match sys.argv[1:]:
        case ["produce", bootstrap, topic, codec]:
            produce(bootstrap, topic, codec)
        case ["read", bootstrap, topic, fetch_bytes, end, *starts]:
            read(bootstrap, topic, int(fetch_bytes), int(end), [int(start) for start in starts])
        case ["group", bootstrap, topic, name, protocol, count]:
            group(bootstrap, topic, name, protocol, int(count))
        case ["transact", bootstrap, topic]:
            transact(bootstrap, topic)
        case _:
            sys.exit("unknown command")
