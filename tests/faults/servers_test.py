"""Servers that stall or die in mid-stream, and one whose campaign does. The tests of replays and of
the hub have more of the kind."""

import socket
import threading
import time
import unittest

from faulting import FaultTest
from mock_engine import MockEngine, token, whole_reply
from replaying import free_port

HALF_AN_ANSWER = b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"choices": ['


class WordleTest(FaultTest):
    def start_playing(self, answers, *words):
        """Against a server that sends each answer and closes, or stalls for None. Returns once it
        has been asked."""
        listener = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(listener.close)
        is_asked = threading.Event()

        def serve():
            for answer in answers:
                connection, _ = listener.accept()
                connection.recv(65536)
                is_asked.set()
                if answer:
                    connection.sendall(answer)
                    connection.shutdown(socket.SHUT_WR)
                self.addCleanup(connection.close)

        threading.Thread(target=serve, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = self.start(["wordle", "eval", "--url", url, "--model", "m", "--games", 1, *words])
        self.assertTrue(is_asked.wait(120))
        return process

    def test_a_stall_or_a_death_gives_no_score_and_a_signal_does_not_wait(self):
        players = {
            "bytes remaining": self.start_playing([None, *[HALF_AN_ANSWER] * 3], "--timeout", 1),
            "interrupted": self.start_playing([None]),
        }
        players["interrupted"].terminate()
        for part, process in players.items():
            self.assertEqual(process.wait(timeout=120), 3)
            self.assertRegex(process.stderr.read(), f"asking the server.*{part}")
        self.assertEqual(list(self.folder.rglob("result.json")), [])


class CampaignTest(FaultTest):
    def test_a_server_that_dies_in_mid_stream_costs_no_finished_step(self):
        def die_after_the_canary(body, cached):
            is_past_it = (self.out / "deployments/one/calibration").exists()
            return [token(), None] if is_past_it else whole_reply(body, cached)

        engine = MockEngine(self, script=die_after_the_canary)
        words = self.job_campaign(url=engine.url).words
        self.assertIn(self.call(*words).status, (1, 3))
        canary = self.out / "deployments/one/canary/rho-1/replay/result.json"
        finished = canary.read_bytes()
        engine.script = whole_reply
        self.call(*words, status=0)
        self.assertEqual(canary.read_bytes(), finished)

    def test_a_campaign_that_is_killed_outright_leaves_no_server_behind(self):
        start = "trap 'touch ended; exit' TERM; sleep 1; touch started; sleep 600 & wait"
        url = f"http://127.0.0.1:{free_port()}"
        campaign = self.start(self.job_campaign(url=url, start=start, stop="touch stopped").words)
        self.wait_for(self.folder / "started", campaign)
        campaign.kill()
        give_up = time.monotonic() + 120
        while not (self.folder / "ended").exists():
            self.assertLess(time.monotonic(), give_up, "the server lives on")
            time.sleep(0.01)
        self.assertTrue((self.folder / "stopped").exists())


if __name__ == "__main__":
    unittest.main()
