"""Clients that are too many, too slow or too long-winded are refused, and the rest are served."""

import contextlib
import select
import socket
import time
import unittest

from serving import ServeTest

MIB = 1 << 20
POST = b"POST /v1/completions HTTP/1.1\r\nHost: here\r\n"


class ClientsTest(ServeTest):
    def open(self, *pieces):
        """Sends as much as the server takes."""
        client = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        self.addCleanup(client.close)
        with contextlib.suppress(ConnectionError):
            for piece in pieces:
                client.sendall(piece)
        return client

    def status_of(self, client):
        return int(client.recv(4096).split()[1])

    def await_health(self):
        """The server may not yet have seen the others leave."""
        deadline = time.monotonic() + 60
        while self.status_of(self.open(b"GET /health HTTP/1.0\r\n\r\n")) != 200:
            self.assertLess(time.monotonic(), deadline)

    def test_one_connection_too_many_gets_503_until_another_leaves(self):
        self.serve("--max-connections", 2)
        idle, served = self.open(), self.open(b"GET /health HTTP/1.1\r\n\r\n")
        self.assertEqual(self.status_of(served), 200)
        self.assertEqual(self.status_of(self.open()), 503)
        idle.close()
        self.await_health()

    def test_silence_ends_a_connection_and_a_trickle_gets_408(self):
        self.serve("--client-timeout", 0.2)
        self.assertEqual(self.open().recv(1), b"")
        for _ in range(20):  # on a busy machine a pause may grow into a silence
            client = self.open(POST + b"X-Slow: ")
            with contextlib.suppress(ConnectionError):
                while not select.select([client], [], [], 0.01)[0]:
                    client.sendall(b"a")
                if client.recv(4096).startswith(b"HTTP/1.1 408"):
                    return
        self.fail("no trickle was refused")

    def test_what_never_ends_is_refused(self):
        self.serve("--max-body-bytes", 1000)
        chunked = POST + b"Transfer-Encoding: chunked\r\n\r\n"
        cases = {
            "a header": (POST + b"X-Long: ", 400),
            "a chunk's length": (chunked, 413),
            "a chunk": (chunked + b"fffffff\r\n", 413),
        }
        for name, (start, status) in cases.items():
            with self.subTest(name):
                self.assertEqual(self.status_of(self.open(start, b"0" * 16 * MIB)), status)
        self.await_health()

    def test_unfinished_bodies_share_a_budget(self):
        self.serve("--max-body-bytes", MIB)
        request = POST + b"Content-Length: %d\r\n\r\n" % MIB + b" " * (MIB - 1000)
        clients = [self.open(request) for _ in range(70)]
        refused = select.select(clients, [], [], 60)[0]
        self.assertEqual({self.status_of(client) for client in refused}, {503})
        self.assertLessEqual(len(refused), 70 - 64)
        for client in clients:
            client.close()
        self.await_health()


if __name__ == "__main__":
    unittest.main()
