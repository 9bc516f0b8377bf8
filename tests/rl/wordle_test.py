"""`assay wordle data` and `assay wordle eval`, against the rules as tests/support has them."""

import gzip
import json
import math
import re
import signal
import subprocess
import time
import unittest

from generating import write_small_model
from harness import AssayTest
from serving import ServeTest
from wordle import (
    FORMAT,
    WORDS,
    games_of,
    is_test_secret,
    marks_of,
    reply_of,
    require_scowl,
    said_by,
    start_server,
)

TEST_SECRETS = {word for word in WORDS if is_test_secret(word)}


class WordleTest(AssayTest):
    def setUp(self):
        super().setUp()
        self.words = self.write("words.txt", "\n".join(WORDS) + "\n")

    def data(self, *words, status=0):
        return self.assay("wordle", "data", "--words", self.words, *words, status=status)

    def evaluate(self, *words, status=0):
        return self.assay("wordle", "eval", "--words", self.words, *words, status=status)

    def play(self, replies, *words):
        """Every game gets these replies in turn."""
        self.server = start_server(self, lambda asked: replies[len(said_by("assistant", asked))])
        return self.evaluate("--url", self.server.url, "--max-num-seqs", "2", *words)


class Data(WordleTest):
    def test_the_solver_plays_by_the_rules_and_never_has_a_test_secret(self):
        games = games_of(self.data("--games", "300"))
        guessed = set()
        for game in games:
            replies, secret = said_by("assistant", game), game["secret"]
            self.assertTrue(all(map(FORMAT.fullmatch, replies)))
            guesses = [re.search(r"\[(\w+)\]", reply)[1] for reply in replies]
            guessed |= set(guesses)
            expected = [
                f"\n{' '.join(guess.upper())}\n{' '.join(marks_of(guess, secret))}"
                f"\nYou have {5 - turn} guesses left."
                for turn, guess in enumerate(guesses[:-1])
            ]
            self.assertEqual(said_by("user", game)[1:], expected)
            for turn, guess in enumerate(guesses):
                for earlier in guesses[:turn]:
                    self.assertEqual(marks_of(earlier, guess), marks_of(earlier, secret))
            self.assertEqual(game["success"], guesses[-1] == secret)
            self.assertTrue(game["success"] or len(guesses) == 6)
        self.assertEqual({game["secret"] for game in games}, set(WORDS) - TEST_SECRETS)
        self.assertEqual(guessed, set(WORDS))

    def test_no_seed_and_no_other_list_moves_a_secret_between_the_sets(self):
        self.words = self.write("fewer.txt", "\n".join(WORDS[:3:-1]))
        games = games_of(self.data("--secrets", "test", "--seed", "9", "--games", "40"))
        self.assertEqual({game["secret"] for game in games}, TEST_SECRETS - set(WORDS[:4]))

    def test_the_games_depend_on_the_seed_and_not_on_the_threads(self):
        def games(threads, seed):
            self.environment["OMP_NUM_THREADS"] = threads
            return games_of(self.data("--games", "100", "--seed", seed))

        self.assertEqual(games("1", 1), games("3", 1))
        self.assertNotEqual(games("1", 1), games("1", 2))

    def test_a_list_is_read_alike_however_it_was_saved(self):
        expected = games_of(self.data("--games", "30"))
        lines = ["Word list", "", *(f'"{word.upper()}",' for word in WORDS[::-1]), "crane", "café"]
        text = "\r\n".join(lines)
        for contents in (text.encode("utf-16"), gzip.compress(text.encode("utf-8-sig"))):
            self.words = self.write("saved.txt", contents)
            run = self.data("--games", "30")
            self.assertEqual(games_of(run), expected)
            self.assertEqual(run.value("wordle.unusable_lines"), 2)
            self.assertEqual(run.value("wordle.repeated_words"), 1)
            self.assertIn("The first is line 1", run.stdout)

    def test_a_list_that_cannot_serve_is_refused(self):
        for contents, complaint in [("", "has no line"), ("crane slate\n", "has no line")]:
            self.words = self.write("bad.txt", contents)
            self.assert_refused(self.data(status=2), "bad.txt", complaint)
        self.words = self.write("bad.txt", "\n".join(set(WORDS) - TEST_SECRETS))
        self.assert_refused(self.data(status=2), "is a test secret")

    def test_the_installed_words_give_enough_test_secrets(self):
        require_scowl(self)
        run = self.assay("wordle", "data", "--games", "10", status=0)
        self.assertGreater(run.value("wordle.test_secrets"), 500)
        self.assertEqual(run.value("wordle.unusable_lines"), 0)

    def test_transformers_reads_the_small_tokenizer_as_we_do(self):
        self.require_peer_tokenizers()
        from transformers import AutoTokenizer

        run = self.data("--games", "1")
        tokenizer = AutoTokenizer.from_pretrained(run.folder / "tokenizer")
        text = tokenizer.apply_chat_template(games_of(run)[0]["messages"], tokenize=False) + "é\t中"
        words = ["--model", run.folder / "tokenizer", "--text", self.write("game.txt", text)]
        ours = self.call("tokenize", *words, "--json", status=0)
        self.assertEqual(json.loads(ours.stdout)["ids"], tokenizer.encode(text))
        self.assertEqual(tokenizer.decode(tokenizer.encode(text)), text)


class Rules(WordleTest):
    def test_the_published_example_of_repeated_letters(self):
        run = self.play([reply_of("ALLEY"), "", ""], "--secrets", self.set_of("apple"))
        game = next(game for game in games_of(run) if game["secret"] == "apple")
        self.assertEqual(
            said_by("user", game)[1], "\nA L L E Y\nG Y X Y X\nYou have 5 guesses left."
        )
        self.assertAlmostEqual(game["reward"], 0.2 + 2 * 0.1 + 0.2 / 3)

    def set_of(self, word):
        return "test" if is_test_secret(word) else "train"

    def test_an_invalid_move_costs_no_guess_and_two_in_a_row_end_the_game(self):
        first, second, third, fourth = sorted(set(WORDS) - TEST_SECRETS)[:4]
        replies = ["crane", f"[{first}]", reply_of("cranes"), reply_of(second), reply_of(first)]
        replies += [reply_of(third), reply_of("zzzzz"), reply_of(fourth), "[]", "[12345]"]
        run = self.play(replies)
        for game in games_of(run):
            answers = said_by("user", game)[1:]
            self.assertEqual(said_by("assistant", game), replies)
            causes = ["brackets", "5 letters", "tried that word", "dictionary", "brackets"]
            for answer, cause in zip(answers[::2], causes, strict=True):
                self.assertIn(cause, answer)
            self.assertIn("2 guesses left", answers[-2])
        self.assertAlmostEqual(run.value("wordle.format_rate"), 60)
        self.assertAlmostEqual(run.value("wordle.legal_rate"), 40)
        self.assertEqual(run.value("wordle.win_rate"), 0)

    def test_a_word_that_is_only_thought_of_is_not_played(self):
        secret = min(TEST_SECRETS)
        thinking = f"<think>\nNot [alley].\n</think>\n\n<guess>[{secret}]</guess>\n"
        parsed = {"reasoning_content": "Not [alley].", "content": f"<guess>[{secret}]</guess>"}
        for reply in (thinking, parsed):
            games = games_of(self.play([reply, "", ""]))
            rewards = [game["reward"] for game in games if game["success"]]
            self.assertEqual(rewards, [1 + 1 + 0.2])


class Scores(WordleTest):
    def test_the_figures_equal_those_of_the_transcripts(self):
        guesses = ["light", "round", "speed", "night", "sound", "erase"]
        run = self.play(list(map(reply_of, guesses)), "--secrets", "train")
        secrets = sorted(set(WORDS) - TEST_SECRETS)
        agreements, rewards = [], []
        for secret in secrets:
            played = guesses[: guesses.index(secret) + 1] if secret in guesses else guesses
            agreements += [
                all(marks_of(old, guess) == marks_of(old, secret) for old in played[:turn])
                for turn, guess in enumerate(played)
                if turn > 0
            ]
            marks = marks_of(played[-1], secret)
            partial = 0.2 * marks.count("G") + 0.1 * marks.count("Y")
            rewards.append(0.2 + (1 + 1 / len(played) if secret in guesses else partial))
        wins = len(set(guesses) & set(secrets))
        self.assertAlmostEqual(run.value("wordle.win_rate"), 100 * wins / len(secrets))
        consistent = 100 * sum(agreements) / len(agreements)
        self.assertAlmostEqual(run.value("wordle.consistent_rate"), consistent)
        mean = sum(rewards) / len(rewards)
        error = math.sqrt(sum((each - mean) ** 2 for each in rewards) / (len(rewards) - 1))
        low, high = run.one("measurements", "wordle.reward")["interval"]
        self.assertAlmostEqual((low + high) / 2, mean)
        for shown in (run.stdout, (run.folder / "report.md").read_text()):
            self.assertIn(f"95% interval {low:.4g} to {high:.4g}", shown)
        self.assertAlmostEqual(high - mean, 1.96 * error / math.sqrt(len(rewards)), places=4)

    def test_playing_the_same_games_again_narrows_no_interval(self):
        replies = [reply_of(min(TEST_SECRETS)), "", ""]
        once = self.play(replies).one("measurements", "wordle.win_rate")
        often = self.play(replies, "--games", 5 * len(TEST_SECRETS))
        for ours, theirs in zip(
            once["interval"], often.one("measurements", "wordle.win_rate")["interval"], strict=True
        ):
            self.assertAlmostEqual(ours, theirs)

    def test_diff_says_what_moved_by_the_intervals(self):
        base = self.play(["", ""])
        tuned = self.play([reply_of(min(TEST_SECRETS)), reply_of("zzzzz"), reply_of("zzzzz")])
        compared = self.assay("diff", base.folder, tuned.folder, status=0)
        self.assertEqual(compared.gate("change.wordle.format_rate")["verdict"], "warn")
        self.assertGreater(compared.value("change.wordle.win_rate"), 0)
        self.assertEqual(compared.gate("change.wordle.win_rate")["verdict"], "pass")
        hotter = self.play(["", ""], "--temperature", "1")
        compared = self.assay("diff", base.folder, hotter.folder, status=1)
        self.assertEqual(
            {name for name, _ in compared.gates_with("fail")}, {"environment.temperature"}
        )

    def test_a_spec_sets_a_floor(self):
        spec = self.write("floor.yaml", "thresholds:\n  wordle.win_rate: {min: 50}\n")
        run = self.evaluate("--url", start_server(self, lambda _: "").url, "--spec", spec, status=1)
        self.assertEqual(run.gates_with("fail"), {("wordle.win_rate", "wordle")})


class Players(WordleTest):
    def test_a_model_here_plays_the_same_games_in_any_batches(self):
        model = write_small_model(self.folder / "model")
        words = ["--model", model, "--device", "cpu", "--max-new-tokens", "8", "--games", "4"]
        together = self.evaluate(*words)
        alone = self.evaluate(*words, "--max-num-seqs", "1", "--no-prefix-cache")
        self.assertEqual(games_of(together), games_of(alone))
        self.assertEqual(len({said_by("assistant", game)[0] for game in games_of(alone)}), 4)
        self.assertEqual(together.value("wordle.format_rate"), 0)
        self.assertGreater(together.value("wordle.cut_replies"), 0)
        self.assertEqual(
            self.evaluate(*words, "--max-model-len", "400").value("wordle.unfinished_games"), 4
        )
        self.assert_refused(self.evaluate(*words, "--max-model-len", "64", status=2), "context")

    def test_the_server_gets_the_settings_and_the_key_stays_out_of_the_result(self):
        self.environment["OPENAI_API_KEY"] = "a-secret-key"
        run = self.play(["", ""], "--temperature", "0.25", "--max-new-tokens", "77")
        expected = {"model": "scripted", "temperature": 0.25, "max_tokens": 77}
        expected["key"] = "Bearer a-secret-key"
        for request in self.server.requests:
            self.assertEqual({key: request[key] for key in expected}, expected)
        seeds = {request["seed"] for request in self.server.requests}
        self.assertEqual(len(seeds), 2 * len(TEST_SECRETS))
        for path in run.folder.iterdir():
            self.assertNotIn(b"a-secret-key", path.read_bytes())

    def test_a_passing_fault_is_tried_again(self):
        server = start_server(self, lambda _: 503 if len(server.requests) == 1 else "")
        run = self.evaluate("--url", server.url + "/v1/", "--games", "1")
        self.assertEqual((run.value("wordle.games"), len(server.requests)), (1, 3))

    def test_a_rate_limit_is_waited_out(self):
        def play(_):
            times.append(time.monotonic())
            return (429, {}, [("Retry-After", "1")]) if len(times) == 1 else ""

        times = []
        self.evaluate("--url", start_server(self, play).url, "--games", "1")
        self.assertGreaterEqual(times[1] - times[0], 1)

    def test_a_reply_that_the_server_broke_off_is_not_held_against_the_model(self):
        choice = {"message": {"content": "<thi"}, "finish_reason": "abort"}
        server = start_server(self, lambda _: (200, {"choices": [choice]}))
        self.assertIn("abort", self.evaluate("--url", server.url, "--games", "1", status=3).stderr)

    def test_the_limit_takes_its_newer_name_and_a_full_context_ends_a_game(self):
        def play(request):
            if "max_tokens" in request:
                return 400, {"error": {"message": "Use 'max_completion_tokens' instead."}}
            if said_by("assistant", request):
                return 400, {"error": {"message": "longer than the maximum model length of 9"}}
            return ""

        server = start_server(self, play)
        run = self.evaluate("--url", server.url, "--games", "1", "--max-new-tokens", "77")
        self.assertEqual(server.requests[1]["max_completion_tokens"], 77)
        self.assertEqual(run.value("wordle.unfinished_games"), 1)

    def test_a_refusal_gives_no_score_and_keeps_the_games_that_ended(self):
        server = start_server(self, lambda _: 400 if len(server.requests) > 4 else "")
        run = self.evaluate("--url", server.url, "--max-num-seqs", "1", status=2)
        self.assert_refused(run, "answers 400", "not now")
        self.assertIsNone(run.result)
        self.assertEqual(len((run.folder / "games.jsonl.partial").read_text().splitlines()), 2)

    def test_a_signal_keeps_the_games_that_ended(self):
        def play(_):
            if len(server.requests) == 5:
                process.send_signal(signal.SIGTERM)
            return ""

        server, folder = start_server(self, play), self.new_folder()
        command = [self.program, "wordle", "eval", "--words", self.words, "--out", folder]
        command += ["--url", server.url, "--max-num-seqs", "1", "--games", "1000"]
        process = subprocess.Popen(command, env=self.environment, stderr=subprocess.PIPE, text=True)
        said = process.communicate()[1]
        self.assertEqual(process.returncode, 3)
        kept = (folder / "games.jsonl.partial").read_text().splitlines()
        self.assertIn(f"with {len(kept)} of 1000 games kept in", said)

    def test_bad_settings_are_refused(self):
        for words, complaint in [
            ([], "give --model"),
            (["--url", "localhost"], "http://"),
            (["--url", "http://me:password@localhost"], "no user"),
            (["--preset", "tiny", "--device", "cpu"], "no tokenizer"),
            (["--preset", "tiny", "--games", "0"], "--games"),
        ]:
            self.assert_refused(self.evaluate(*words, status=2), complaint)


class Served(WordleTest, ServeTest):
    def test_our_server_plays_the_games_of_a_model_here_even_as_they_outgrow_the_context(self):
        context = ["--max-model-len", 400]
        self.serve(*context)
        self.environment["no_proxy"] = "127.0.0.1"
        served = self.evaluate("--url", self.url, "--games", 4)
        here = self.evaluate("--model", self.model, "--device", "cpu", *context, "--games", 4)
        self.assertEqual(games_of(served), games_of(here))
        self.assertEqual(served.value("wordle.unfinished_games"), 4)


if __name__ == "__main__":
    unittest.main()
