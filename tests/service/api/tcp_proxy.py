"""A TCP proxy on the loopback interface that can stop forwarding without closing its connections."""

import selectors
import socket
import threading
from contextlib import suppress

_POLL_INTERVAL_SECONDS = 0.02


class TcpProxy:
    """Forwards connections to `server_address`, as a context manager."""

    def __init__(self, server_address):
        self._server_address = server_address
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._peers = {}
        self._stalled_sockets = set()
        self._stalls_new_connections = False
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._forward_data)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exc_info):
        self._stop_event.set()
        self._thread.join()
        for open_socket in (self._listener, *self._peers):
            open_socket.close()

    def stall_connections(self):
        """Discard the data of the open connections for good, and of those that open before `resume_forwarding`."""
        self._stalls_new_connections = True
        self._stalled_sockets.update(list(self._peers))

    def resume_forwarding(self):
        """Forward the connections that open from now on."""
        self._stalls_new_connections = False

    def _forward_data(self):
        with selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            while not self._stop_event.is_set():
                for key, _ in selector.select(_POLL_INTERVAL_SECONDS):
                    if key.fileobj is self._listener:
                        self._accept_connection(selector)
                    else:
                        self._forward_chunk(selector, key.fileobj)

    def _accept_connection(self, selector):
        client_socket, _ = self._listener.accept()
        server_socket = socket.create_connection(self._server_address)
        for source, destination in ((client_socket, server_socket), (server_socket, client_socket)):
            self._peers[source] = destination
            selector.register(source, selectors.EVENT_READ)
            if self._stalls_new_connections:
                self._stalled_sockets.add(source)

    def _forward_chunk(self, selector, source):
        chunk = b""
        with suppress(OSError):
            chunk = source.recv(1 << 16)
        if not chunk:
            selector.unregister(source)
        if source in self._stalled_sockets:
            return
        with suppress(OSError):
            if chunk:
                self._peers[source].sendall(chunk)
            else:
                self._peers[source].shutdown(socket.SHUT_WR)
