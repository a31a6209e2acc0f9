"""Joins one connection from firmware in QEMU to a loopback port. QEMU runs it with that socket as stdin."""

import contextlib
import select
import socket
import struct
import sys

if __name__ == "__main__":
    guest = socket.socket(fileno=0)
    with contextlib.suppress(OSError):
        host = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
        host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := (source := select.select([guest, host], [], [])[0][0]).recv(65536):
            (host if source is guest else guest).sendall(data)
        if source is host:
            sys.exit()
    # A reset, since after a FIN the firmware would hold the connection's memory for minutes.
    guest.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
