"""Unmodified Redis clients against `skipstone serve`. Run by .ci/redis."""

import os
import subprocess
import tempfile
import unittest

import redis

NAMES = ["ada", "grace", "edsger", "barbara"]
STRANGERS = ["alan", "donald"]


class Clients(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.store = os.path.join(folder.name, "store")
        self.start()

    def start(self, **environment):
        command = [os.environ["SKIPSTONE_BINARY"], "serve", self.store, "--port", "0"]
        self.server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
        self.addCleanup(self.kill)
        self.port = int(self.server.stdout.readline().rsplit(":", 1)[1])

    def kill(self):
        self.server.kill()
        self.server.wait()
        self.server.stdout.close()

    def tool(self, program, *arguments, stdin=""):
        command = [program, "-h", "127.0.0.1", "-p", str(self.port), *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.strip()

    def cli(self, *arguments, stdin=""):
        return self.tool("redis-cli", *arguments, stdin=stdin)

    def connect(self, **options):
        client = redis.Redis("127.0.0.1", self.port, decode_responses=True, **options)
        self.addCleanup(client.close)
        return client

    def test_redis_cli_before_and_after_a_kill(self):
        self.assertEqual([self.cli("BF.ADD", "bloom", name) for name in NAMES], ["1"] * 4)
        for _ in range(2):
            self.assertEqual(self.cli("PING"), "PONG")
            answers = [self.cli("BF.EXISTS", "bloom", name) for name in NAMES + STRANGERS]
            self.assertEqual(answers, ["1"] * 4 + ["0"] * 2)
            self.assertEqual(self.cli("-3", "--no-raw", "BF.ADD", "bloom", "ada"), "(false)")
            self.kill()
            self.start()

    def test_redis_cli_pipe(self):
        lines = "".join(f"SET key{i} {i}\r\n" for i in range(20_000))
        self.assertIn("errors: 0, replies: 20000", self.cli("--pipe", stdin=lines))
        self.assertEqual(self.cli("GET", "key19999"), "19999")

    def test_redis_benchmark(self):
        report = self.tool("redis-benchmark", "-t", "ping,set,get,mset", "-n", "1000", "--csv")
        self.assertEqual(len(report.splitlines()), 6, report)

    def test_redis_py_filters(self):
        for protocol in (2, 3):
            bf, key = self.connect(protocol=protocol).bf(), f"names{protocol}"
            self.assertTrue(bf.create(key, 0.0001, 2, expansion=4))
            self.assertEqual([bf.add(key, "ada"), bf.add(key, "ada")], [1, 0])
            self.assertEqual(bf.madd(key, *NAMES), [0, 1, 1, 1])
            self.assertEqual(bf.mexists(key, *NAMES, *STRANGERS), [1, 1, 1, 1, 0, 0])
            self.assertEqual((bf.exists(key, "ada"), bf.card(key)), (1, 4))
            info = bf.info(key)
            if isinstance(info, dict):
                figures = (info["Capacity"], info["Number of filters"], info["Expansion rate"])
            else:
                figures = (info.capacity, info.filterNum, info.expansionRate)
            self.assertEqual(figures, (10, 2, 4))

            self.assertEqual(bf.insert(f"one{protocol}", ["ada"], capacity=1, error=1e-6, noScale=True), [1])
            with self.assertRaisesRegex(redis.ResponseError, "non scaling filter is full"):
                bf.add(f"one{protocol}", "grace")

    def test_redis_py_default_pipeline(self):
        client = self.connect(client_name="checks")
        pipeline = client.pipeline().set("a", "1").set("a", "2", nx=True).mget("a", "b")
        self.assertEqual(pipeline.execute(), [True, None, ["1", None]])
        pipeline.bf().add("bloom", "ada")
        pipeline.bf().exists("bloom", "alan")
        self.assertEqual(pipeline.execute(), [1, 0])
        self.assertEqual(client.info()["filter_skips"], 0)
        with self.assertRaisesRegex(redis.ResponseError, "never expire"):
            client.set("a", "3", ex=10)

    def test_redis_py_password(self):
        self.kill()
        self.start(SKIPSTONE_PASSWORD="open sesame")
        self.assertTrue(self.connect(password="open sesame").ping())
        for password in (None, "open"):
            with self.assertRaises(redis.AuthenticationError):
                self.connect(password=password, retry=None).ping()


if __name__ == "__main__":
    unittest.main()
