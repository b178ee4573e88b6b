#!/usr/bin/env python3
"""Peers without the token, for tests of their own tasks."""

import argparse
import contextlib
import itertools
import signal
import socket
import ssl
import sys
import threading
import time
from pathlib import Path

LOOPBACK = "127.0.0.1"
PATIENCE = 60
HANDSHAKE_BYTES = 2000
PREAMBLE = b"\x89DTF\x03\0\0\0"


def connect(port: int) -> socket.socket:
    return socket.create_connection((LOOPBACK, port), PATIENCE)


def relay(port: int, to: int, folder: Path) -> None:
    """Passes a port on to another, and keeps each connection's bytes as N.sent and N.answered."""

    def copy(source: socket.socket, sink: socket.socket, path: Path) -> None:
        with contextlib.suppress(OSError), path.open("wb", buffering=0) as record:
            while data := source.recv(65536):
                record.write(data)
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    listener = socket.create_server((LOOPBACK, port))
    folder.mkdir()
    for number in itertools.count():
        near, far = listener.accept()[0], connect(to)
        far.settimeout(None)
        for source, sink, suffix in ((near, far, "sent"), (far, near, "answered")):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=copy, args=(source, sink, folder / f"{number}.{suffix}")).start()


def stall(port: int, to: int) -> None:
    """Passes a port on to another. SIGUSR1 has it swallow the open tensor streams, and SIGUSR2 all later ones too."""
    streams: list[socket.socket] = []
    swallowed: set[socket.socket] = set()
    for_good = threading.Event()

    def copy(source: socket.socket, sink: socket.socket) -> None:
        passed = 0
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if passed == 0 and data.startswith(PREAMBLE):
                    streams.append(source)
                passed += len(data)
                if for_good.is_set() and passed > HANDSHAKE_BYTES and source in streams:
                    swallowed.add(source)
                if source not in swallowed:
                    sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    signal.signal(signal.SIGUSR1, lambda *_: swallowed.update(streams))
    signal.signal(signal.SIGUSR2, lambda *_: for_good.set())
    listener = socket.create_server((LOOPBACK, port))
    print("the relay is listening on", port, file=sys.stderr, flush=True)
    while True:
        near, far = listener.accept()[0], connect(to)
        far.settimeout(None)
        for source, sink in ((near, far), (far, near)):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=copy, args=(source, sink)).start()


def listen(address: str, certificate: Path, key: Path, folder: Path) -> None:
    """Holds a port with a certificate. Keeps each caller's first bytes as N.sent, and what it says in TLS as N.told."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    host, port = address.split(":")
    listener = socket.create_server((host, int(port)))
    folder.mkdir()
    for number in itertools.count():
        caller, told = listener.accept()[0], b""
        (folder / f"{number}.sent").write_bytes(caller.recv(65536, socket.MSG_PEEK))
        with contextlib.suppress(OSError), context.wrap_socket(caller, server_side=True) as session:
            told = session.recv(65536)
        (folder / f"{number}.told").write_bytes(told)


def replay(port: int, files: list[Path]) -> None:
    """Sends each file on a connection of its own, and fails unless the task then hangs up on it at once."""
    for file in files:
        with connect(port) as task, contextlib.suppress(ConnectionError):
            task.sendall(file.read_bytes())
            task.settimeout(8)  # less than a stranger's time
            while data := task.recv(65536):
                assert b"200 OK" not in data, file


def capture(interface: str, file: Path) -> None:
    """Keeps every packet that crosses the interface. tcpdump does not start in a user namespace."""
    every_protocol = 3
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as tap:
        tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
        tap.bind((interface, every_protocol))
        with file.open("wb", buffering=0) as packets:
            while True:
                packets.write(tap.recv(1 << 17))


def with_tls(plain: socket.socket) -> socket.socket:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(plain)


def is_open(each: socket.socket) -> bool:
    """Sends one more byte."""
    try:
        each.send(b"a")
        while each.recv(65536):
            pass
    except (BlockingIOError, ssl.SSLWantReadError):
        return True
    except OSError:
        pass
    return False


def dawdle(port: int, pid: int, count: int) -> None:
    """Opens slow connections of every kind. Prints the task's most threads, and the longest stay in seconds."""
    long_record = b"\x16\x03\x01\x3f\xff" + b"\x01\x00\x3f\xfb" + b"a" * 9000
    kinds = [
        (False, b"GET /v1/task HTTP/1.1\r\nX: "),
        (False, b"GET /v1/task HTTP/1.1\r\nX: " + b"a" * 9000),
        (False, long_record),
        (False, PREAMBLE + long_record),
        (True, b"GET /v1/task HTTP/1.1\r\nX: "),
    ] * count
    for encrypted in (False, True):
        kinds.append((encrypted, b"POST /v1/runs HTTP/1.1\r\nHost: h\r\nContent-Length: 99999\r\n\r\n"))
        for path in (b"/healthz", b"/v1/task"):
            kinds.append((encrypted, b"GET %s HTTP/1.1\r\nHost: h\r\n\r\nGET /v1/task HTTP/1.1\r\nX: " % path))
    opened, threads, longest = {}, 0, 0.0
    for encrypted, start in kinds:
        each = with_tls(connect(port)) if encrypted else connect(port)
        each.sendall(start)
        each.setblocking(False)
        opened[each] = time.monotonic()
    print("all open", flush=True)
    while opened and longest < PATIENCE:
        threads = max(threads, len(list(Path(f"/proc/{pid}/task").iterdir())))
        longest = max(longest, time.monotonic() - min(opened.values()))
        opened = {each: since for each, since in opened.items() if is_open(each)}
        time.sleep(0.25)
    print(threads, round(longest))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = parser.add_subparsers(required=True)
    for verb in (relay, stall, listen, replay, capture, dawdle):
        own = verbs.add_parser(verb.__name__, help=verb.__doc__)
        own.set_defaults(verb=verb)
        for name, kind in verb.__annotations__.items():
            if name == "files":
                own.add_argument(name, type=Path, nargs="+")
            elif name != "return":
                own.add_argument(name, type=kind)
    arguments = vars(parser.parse_args())
    arguments.pop("verb")(**arguments)


if __name__ == "__main__":
    main()
