"""A relay on loopback that passes iperf3's control connection, and one in five of its datagrams."""

import itertools
import select
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

from harness.ports import free_port


@contextmanager
def lossy_path(server_port):
    """Gives the port for the client."""
    front, server, done = ("127.0.0.1", free_port()), ("127.0.0.1", server_port), threading.Event()

    def relay():
        peers, outlets, counts = {}, {}, {}
        while not done.is_set():
            for source in select.select([listener, inlet, *peers, *outlets.values()], [], [], 0.05)[0]:
                if source is listener:
                    near, far = map(sockets.enter_context, (listener.accept()[0], socket.create_connection(server)))
                    peers |= {near: far, far: near}
                elif source in peers:
                    with suppress(OSError):
                        if data := source.recv(65_536):
                            peers[source].sendall(data)
                        else:
                            peers.pop(source).shutdown(socket.SHUT_WR)
                else:
                    data, sender = source.recvfrom(65_536)
                    if len(data) > 100 and next(counts.setdefault((source, sender), itertools.count())) % 5:
                        continue
                    if source is not inlet:
                        inlet.sendto(data, next(client for client, outlet in outlets.items() if outlet is source))
                        continue
                    if sender not in outlets:
                        outlets[sender] = sockets.enter_context(socket.socket(type=socket.SOCK_DGRAM))
                    outlets[sender].sendto(data, server)

    with ExitStack() as sockets:
        listener = sockets.enter_context(socket.create_server(front))
        inlet = sockets.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        inlet.bind(front)
        thread = threading.Thread(target=relay)
        thread.start()
        try:
            yield front[1]
        finally:
            done.set()
            thread.join()
