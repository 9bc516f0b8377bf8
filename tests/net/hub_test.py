"""Models by name: against a mock hub, against huggingface_hub's reading of the cache, and once from
the real hub."""

import fcntl
import json
import os
import random
import shutil
import ssl
import subprocess
import sys
import unittest
from pathlib import Path

from harness import BUILD, AssayTest
from mock_hub import NAME, MockHub, Server, etag_of

WEIGHTS = random.Random(1).randbytes(300_000)
WEIGHTS_ETAG = etag_of("model.safetensors", WEIGHTS)
SMALL = {"config.json": b"{}", "tokenizer.json": b"[1]", "chat_template.jinja": b"{{ x }}"}
MODEL = {**SMALL, "model.safetensors": WEIGHTS}
TOKEN = "hf_made_up_for_this_test"


def contents_of(folder):
    files = (path for path in folder.rglob("*") if not path.is_dir())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def answering(code, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda request: request.reply(code, named)


def cut_at(size):
    return lambda request: request.reply_with_range(WEIGHTS, cut_at=size)


class HubTest(AssayTest):
    def setUp(self):
        super().setUp()
        self.program = BUILD / "tests" / "hub_fetch"
        self.environment = {"HOME": str(self.folder)}
        self.cache = self.folder / ".cache/huggingface/hub"
        self.blobs = self.cache / "models--acme--tiny/blobs"
        self.start_hub()

    def start_hub(self, tls=None):
        self.hub = MockHub(tls)
        self.addCleanup(self.hub.stop)
        self.commit = self.hub.push({**MODEL, "vocab.json": b"[2]", "pytorch_model.bin": b"PK"})
        self.environment["HF_ENDPOINT"] = self.hub.url + "/"

    def fetch(self, *words):
        return Path(self.call(*words, status=0).stdout.strip())

    def fetch_weights(self):
        self.assertEqual(contents_of(self.fetch(NAME, "weights")), MODEL)

    def test_a_folder_is_taken_as_it_is_and_a_path_is_never_asked_for(self):
        self.write(f"{NAME}/config.json", "{}")
        self.assertEqual(self.fetch(NAME), Path(NAME))
        self.assert_refused(self.call(f"{NAME}/config.json"), "is a file")
        for name in ("./absent", "/no/where", "a/b/c", "absent/", "a/b@../x", "a/b@", "a--b", ""):
            self.assert_refused(self.call(name), "neither a folder nor a hub name")
        self.assertEqual(self.hub.requests, [])

    def test_only_what_is_needed_is_fetched_and_only_once(self):
        folder = self.fetch(NAME)
        self.assertEqual(folder, self.cache / "models--acme--tiny/snapshots" / self.commit)
        self.assertEqual(contents_of(folder), SMALL)
        self.fetch_weights()
        self.assertCountEqual(self.hub.downloads(), MODEL)
        self.assertEqual(os.readlink(folder / "model.safetensors"), f"../../blobs/{WEIGHTS_ETAG}")
        self.hub.requests.clear()
        self.fetch_weights()
        self.fetch(f"{NAME}@{self.commit}", "weights")
        self.assertEqual([request.method for request in self.hub.requests], ["HEAD"])

    def test_shards_follow_the_index_and_a_tokenizer_may_be_two_files(self):
        shards = {"a": "one.safetensors", "b": "more/t wo.safetensors", "c": "one.safetensors"}
        files = {"vocab.json": b"{}", "merges.txt": b"", "config.json": b"{ }"}
        files["model.safetensors.index.json"] = json.dumps({"weight_map": shards}).encode()
        files["one.safetensors"] = b"1"
        self.hub.push(files)
        self.assert_refused(self.call(NAME, "weights"), "lacks more/t wo.safetensors")
        files = {**files, "more/t wo.safetensors": b"2"}
        self.hub.push({**files, "other.safetensors": b"3"}, "refs/pr/1")
        self.assertEqual(contents_of(self.fetch(f"{NAME}@refs/pr/1", "weights")), files)

    def test_an_index_leads_to_no_file_or_link_outside_the_cache(self):
        for shard in "../beside", str(self.folder / "beside"), "././././././one":
            index = json.dumps({"weight_map": {"a": shard}}).encode()
            self.hub.push(
                {**SMALL, "model.safetensors.index.json": index, shard: b"1", "one": b"1"}
            )
            self.call(NAME, "weights", status=0 if shard.endswith("one") else 2)
        for path in self.folder.rglob("*"):
            self.assertTrue(path.is_dir() or path.resolve().is_relative_to(self.cache), path)

    def test_a_branch_that_moved_brings_only_the_files_that_changed(self):
        self.fetch_weights()
        self.hub.requests.clear()
        commit = self.hub.push({**MODEL, "config.json": b"{ }"})
        self.assertEqual(self.fetch(NAME, "weights").name, commit)
        self.assertEqual(self.hub.downloads(), ["config.json"])
        self.assertEqual((self.cache / "models--acme--tiny/refs/main").read_text(), commit)

    def test_a_revision_may_have_slashes(self):
        commit = self.hub.push({**SMALL, "config.json": b"{ }"}, "refs/pr/1")
        self.assertEqual(self.fetch(f"{NAME}@refs/pr/1").name, commit)
        self.assertIn("/resolve/refs%2Fpr%2F1/", self.hub.requests[0].path)
        self.assertEqual((self.cache / "models--acme--tiny/refs/refs/pr/1").read_text(), commit)

    def test_the_template_for_tools_comes_too(self):
        files = {**SMALL, "additional_chat_templates/tool_use.jinja": b"{{ tools }}"}
        self.hub.push(files)
        self.assertEqual(contents_of(self.fetch(NAME)), files)

    def test_the_variables_move_the_cache(self):
        self.environment["DISK"] = "disk"
        for variable, value, cache in (
            ("XDG_CACHE_HOME", self.folder / "x", "x/huggingface/hub"),
            ("HF_HOME", "~/y", "y/hub"),
            ("HF_HOME", "$HOME/a${DISK}b/$UNSET", "adiskb/$UNSET/hub"),
            ("HF_HUB_CACHE", self.folder / "z", "z"),
        ):
            self.environment[variable] = str(value)
            self.assertEqual(self.fetch(NAME).parents[2], self.folder / cache)

    def test_huggingface_hub_shares_the_cache_both_ways(self):
        self.require_peers()

        def in_python(name):
            code = f"import huggingface_hub as hub; print(hub.hf_hub_download({NAME!r}, {name!r}))"
            environment = {**self.environment, "HF_HUB_DISABLE_TELEMETRY": "1"}
            output = subprocess.check_output([sys.executable, "-c", code], env=environment)
            return Path(output.decode().strip())

        weights = in_python("model.safetensors")
        self.assertEqual(self.fetch(NAME, "weights"), weights.parent)
        self.assertEqual(len(self.hub.storage.requests), 1)
        shutil.rmtree(self.cache)
        self.fetch_weights()
        self.environment["HF_HUB_OFFLINE"] = "1"
        self.assertEqual(in_python("model.safetensors").read_bytes(), WEIGHTS)

    def test_the_token_goes_to_the_hub_alone_and_is_never_shown(self):
        self.write(".cache/huggingface/token", "hf_from_the_file\r\n")
        self.fetch(NAME)
        self.assertEqual(self.hub.requests.pop().authorization, "Bearer hf_from_the_file")
        self.hub.requests.clear()
        self.environment["HF_TOKEN"] = TOKEN
        other_port = Server(self.hub.resolve)
        self.addCleanup(other_port.stop)
        path = f"/{NAME}/resolve/main/config.json"
        self.hub.faults = [answering(307, Location=to) for to in (path, other_port.url + path)]
        self.fetch_weights()
        self.assertEqual([item.authorization for item in other_port.requests], [None])
        self.assertEqual({item.authorization for item in self.hub.requests}, {f"Bearer {TOKEN}"})
        self.assertEqual([item.authorization for item in self.hub.storage.requests], [None])
        self.assertNotIn(TOKEN, self.call("acme/private", status=2).stderr)
        self.environment["HF_TOKEN"] = f"{TOKEN}\nsecond line"
        self.assertNotIn(TOKEN, self.call(NAME, status=2).stderr)

    def test_a_broken_download_goes_on_from_where_it_stopped(self):
        self.hub.storage.faults = [cut_at(1000)] * 6 + [answering(403)]
        self.call(NAME, "weights", status=2)
        self.assertEqual((self.blobs / f"{WEIGHTS_ETAG}.incomplete").read_bytes(), WEIGHTS[:6000])
        self.fetch_weights()
        self.assertEqual(self.hub.storage.requests[-1].range, "bytes=6000-")
        self.assertEqual(list(self.blobs.glob("*.incomplete")), [])

    def test_a_server_that_ignores_or_refuses_ranges_sends_it_all_again(self):
        for fault in (lambda request: request.reply(200, body=WEIGHTS), answering(416)):
            self.hub.storage.faults = [cut_at(1000), fault]
            self.fetch_weights()
            (self.blobs / WEIGHTS_ETAG).unlink()

    def test_wrong_contents_never_reach_the_cache(self):
        for body, cause in ((WEIGHTS[::-1], "SHA-256"), (WEIGHTS + b"!", "more came")):
            self.hub.storage.faults = [lambda request, body=body: request.reply(200, body=body)]
            self.assertIn(cause, self.call(NAME, "weights", status=3).stderr)
            self.assertEqual(list(self.blobs.glob(f"{WEIGHTS_ETAG}*")), [])
        self.fetch_weights()

    def test_a_busy_hub_is_tried_five_times(self):
        self.hub.faults = [answering(503, Retry_After=0)] * 6 + [answering(429, Retry_After=0)]
        self.assertIn("HTTP 503; run this again", self.call(NAME, status=3).stderr)
        self.assertEqual(len(self.hub.requests), 5)
        self.fetch_weights()

    def test_it_waits_as_long_as_the_hub_asks(self):
        for headers, pause in (
            ({"RateLimit": '"resolvers";r=0;t=240'}, 241),
            ({"RateLimit": '"resolvers";r=7;t=240', "Retry_After": 90}, 90),
            ({"Retry_After": 86400}, 600),
        ):
            self.hub.faults = [answering(429, **headers)]
            words = [self.program, NAME]
            with subprocess.Popen(words, env=self.environment, stderr=subprocess.PIPE) as waiting:
                said = waiting.stderr.readline().decode()
                waiting.kill()
            self.assertRegex(said, f"HTTP 429 .*HF_TOKEN.*trying again in {pause} s")

    def test_a_silent_hub_is_given_up_on(self):
        self.fetch(NAME)
        self.environment["HF_HUB_ETAG_TIMEOUT"] = "1"
        self.hub.faults = [lambda request: request.rfile.read()]
        self.assertIn("Using the cached commit", self.call(NAME, status=0).stderr)

    def test_the_cache_serves_offline_and_when_the_hub_is_down(self):
        folder = self.fetch(NAME)
        self.hub.requests.clear()
        self.environment["HF_HUB_OFFLINE"] = "True"
        self.assertEqual(self.fetch(NAME), folder)
        self.assert_refused(self.call(NAME, "weights"), "HF_HUB_OFFLINE")
        self.assertEqual(self.hub.requests, [])
        del self.environment["HF_HUB_OFFLINE"]
        self.fetch_weights()
        self.hub.faults = [lambda request: setattr(request, "close_connection", True)]
        run = self.call(NAME, "weights", status=0)
        self.assertEqual(run.stdout.strip(), str(folder))
        self.assertIn(f"Using the cached commit {self.commit[:8]}", run.stderr)

    def test_refusals_say_what_to_do(self):
        self.assert_refused(self.call("acme/typo"), "acme/typo", "HTTP 401", "needs HF_TOKEN")
        self.assert_refused(self.call(f"{NAME}@v9"), "HTTP 404", "no such revision")
        self.hub.faults = [answering(403, X_Error_Code="GatedRepo")]
        self.assert_refused(self.call(NAME), "HTTP 403", "gated")
        for code, words, remedy in (
            (401, "Invalid credentials in Authorization header", "token is wrong or has expired"),
            (403, "Access to this resource is disabled.", "has disabled this model"),
        ):
            self.hub.faults = [answering(code, X_Error_Message=words)]
            self.assert_refused(self.call(NAME), remedy)
        self.hub.push({**SMALL, "pytorch_model.bin": b"PK"})
        self.assert_refused(self.call(NAME, "weights"), "pytorch_model.bin and GGUF are not read")
        self.hub.answer = answering(404)
        self.assert_refused(self.call("acme/typo"), "HTTP 404", "check the name")

    def test_answers_that_are_not_a_hubs_are_refused(self):
        for answer, cause in (
            (answering(200), "not a hub's"),
            (answering(200, ETag='"../x"', X_Repo_Commit=self.commit), "not a hub's"),
            (answering(200, ETag='"ab"', X_Repo_Commit="../x"), "not a hub's"),
            (answering(302, Location="/again"), "redirects more than"),
        ):
            self.hub.answer = answer
            self.assertIn(cause, self.call(NAME, status=3).stderr)
        self.assertFalse(self.cache.exists())

    def test_a_download_waits_for_the_lock_and_then_uses_what_came(self):
        self.fetch(NAME)
        with (self.cache / f".locks/models--acme--tiny/{WEIGHTS_ETAG}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            words = [self.program, NAME, "weights"]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            waiting = subprocess.Popen(words, env=self.environment, text=True, **pipes)
            self.assertIn("Waiting for another download", waiting.stderr.readline())
            (self.blobs / WEIGHTS_ETAG).write_bytes(WEIGHTS)
        self.assertEqual(contents_of(Path(waiting.communicate()[0].strip())), MODEL)
        self.assertEqual(self.hub.storage.requests, [])

    def test_certificates_are_checked_against_the_bundle_that_is_named(self):
        if not shutil.which("openssl"):
            self.skip_aloud("there is no openssl program to make a certificate with")
        command = (
            "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout key -out certificate"
            " -addext subjectAltName=IP:127.0.0.1"
        )
        subprocess.run(command.split(), cwd=self.folder, capture_output=True, check=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.folder / "certificate", self.folder / "key")
        self.start_hub(tls)
        self.assertIn("REQUESTS_CA_BUNDLE", self.call(NAME, status=3).stderr)
        for variable in ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"):
            self.environment[variable] = "certificate"
            self.assertEqual(contents_of(self.fetch(NAME)), SMALL)
            shutil.rmtree(self.cache)
            self.environment[variable] = "key"
        self.environment["REQUESTS_CA_BUNDLE"] = "certificate"
        self.assertIn("without TLS", self.call(NAME, "weights", status=3).stderr)

    def test_a_real_models_small_files_are_fetched(self):
        self.environment = {**os.environ, "HF_HUB_CACHE": str(self.cache)}
        run = self.call("HuggingFaceTB/SmolLM2-135M-Instruct")
        if run.status in (2, 3):
            self.skip_aloud(f"the model cannot be downloaded here: {run.stderr.splitlines()[-1]}")
        folder = Path(run.stdout.strip())
        self.assertEqual(json.loads((folder / "config.json").read_text())["vocab_size"], 49152)
        self.assertIn("tokenizer.json", contents_of(folder))
        for name, contents in contents_of(folder).items():
            self.assertEqual((folder / name).resolve().name, etag_of(name, contents))


if __name__ == "__main__":
    unittest.main()
