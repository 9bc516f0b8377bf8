"""report.html and report.md, for one node and for a cluster."""

import csv
import itertools
import re
import unittest

from stored import (
    Page,
    StoredTest,
    collective,
    gate,
    host_names,
    measurement,
    record,
    table,
)

RED, AMBER = "#c22f2f", "#e8b02e"
PAIR_HEADER = "first,second,test,rail,variant,size,attempt,value,unit,outcome,detail\n"


def vertices(line):
    return [tuple(map(float, point.split(","))) for point in line["points"].split()]


def pair_row(first, second, value, attempt=1, rail=""):
    outcome = "measured" if value else "incomplete"
    return f"{first},{second},nccl.alltoall.busbw,{rail},,1024,{attempt},{value},GB/s,{outcome},\n"


class PageTest(StoredTest):
    def page(self, result, files=None):
        self.run = self.report(result, files)
        self.assertIsNotNone(self.run.result, self.run.stderr)
        self.html = (self.run.folder / "report.html").read_text()
        self.markdown = (self.run.folder / "report.md").read_text()
        return Page(self.run.folder / "report.html")


class OneNode(PageTest):
    def assert_offline(self, page):
        harmless = (
            "html head meta title style body h1 h2 h3 p b span div table tr th td details summary "
            "figure figcaption small svg text rect line polyline circle"
        )
        self.assertLessEqual({tag for tag, _ in page.tags}, set(harmless.split()))
        names = {name for _, attributes in page.tags for name in attributes}
        self.assertEqual({n for n in names if n.startswith("on") or n in ("src", "href")}, set())

    def test_a_real_run_is_one_offline_file_with_its_three_kinds_of_chart(self):
        run = self.accept_on_cpu("--inject", "bit-flip", device="cpu:0,1", status=1)
        page = Page(run.folder / "report.html")
        self.assert_offline(page)
        self.assertNotRegex(page.text, r"url\(|@import")
        for part in "INJECTED FAULT", "memory.bandwidth.triad (GB/s)", "Red is below", "Stress":
            self.assertIn(part, page.text)
        self.assertTrue(page.named("polyline") + page.named("circle"))
        self.assertEqual(page.rows_with("memory.pattern.errors")[0][:3:2], ["fail", "cpu1"])

    def test_hostile_names_stay_text(self):
        name = "<script>\"'&|`</td><img src=x>"
        result = record(
            [name, "node2"],
            command=["assay", name],
            notes=[name],
            gates=[gate(name, name, "fail", name, cause=name, source=name, labels={name: name})],
            measurements=[
                measurement(name, host, 1, name, detail=name) for host in (name, "node2")
            ],
            tables=[
                table(name, name, "series", "s.csv", charts={"speed": name}),
                table(name, name, "matrix", "m.csv"),
            ],
        )
        result["environment"] |= {name: {name: name}, "nccl_used": {name: name}}
        files = {"s.csv": "time,speed\n0,1\n1,2\n", "m.csv": f"from,{name}\n{name},1\n"}
        page = self.page(result, files)
        self.assert_offline(page)
        self.assertIn(["fail", f"{name} [{name}={name}]", name, name], page.rows)
        self.assertNotRegex(self.markdown, r"(?<!\\)[<`]")
        for block in self.markdown.split("\n\n"):
            widths = {len(re.findall(r"(?<!\\)\|", line)) for line in block.splitlines()}
            self.assertLessEqual(len(widths), 1, block)

    def test_the_csv_reads_back_and_holds_no_formula(self):
        self.page(record(measurements=[measurement('=a,"b"', "node1", 0.1 + 0.2)]))
        with (self.run.folder / "measurements.csv").open() as file:
            (row,) = csv.DictReader(file)
        self.assertEqual((row["name"], float(row["value"])), ('\'=a,"b"', 0.1 + 0.2))

    def test_bars_are_to_scale_and_marked_with_their_floor(self):
        values = {"node1/gpu0": 800, "node1/gpu1": 200}
        page = self.page(
            record(
                measurements=[measurement("speed", gpu, value) for gpu, value in values.items()],
                gates=[gate("speed", "node1/gpu1", "fail", min=400)],
            )
        )
        full, slow = page.named("rect")
        self.assertEqual((full["class"], slow["class"]), ("unjudged", "fail"))
        self.assertAlmostEqual(float(slow["width"]) / float(full["width"]), 0.25, places=2)
        floor = float(page.named("line")[0]["x1"]) - float(full["x"])
        self.assertAlmostEqual(floor / float(full["width"]), 0.5, places=2)

    def test_a_long_series_is_thinned_and_keeps_its_one_dip(self):
        rows = "".join(f"{time},{0 if time == 31337 else 700}\n" for time in range(100000))
        series = table("stress", "node1/gpu0", "series", "s.csv", charts={"speed": "Speed"})
        page = self.page(record(tables=[series]), {"s.csv": "time,speed\n" + rows})
        heights = [y for _, y in vertices(page.named("polyline")[0])]
        self.assertLess(len(heights), 600)
        self.assertEqual(len(set(heights)), 2)

    def test_large_heights_are_shortened_to_fit_the_margin(self):
        series = table("stress", "node1/gpu0", "series", "s.csv", charts={"speed": "Speed"})
        page = self.page(record(tables=[series]), {"s.csv": "time,speed\n0,5\n1,2400000\n"})
        self.assertIn("2.5M", page.text)
        self.assertNotIn("2500000", page.text)

    def test_a_damaged_table_is_said_so_in_its_place(self):
        tables = [table("links", "node1", "matrix", "m.csv"), table("p", "node1", "pairs", "p.csv")]
        page = self.page(record(tables=tables), {"m.csv": "from,a\na,1,2\n"})
        self.assertIn("m.csv:2: expected 2 cells", page.text)
        self.assertRegex(page.text, r"p\.csv: No such file")


class Cluster(PageTest):
    def pair_page(self, hosts, rows):
        tables = [table("pairs", hosts[0], "pairs", "pairs.csv")]
        result = record(hosts, tables=tables, environment={})
        return self.page(result, {"pairs.csv": PAIR_HEADER + "".join(rows)})

    def tips(self, colour):
        return set(re.findall(f'fill="{colour}"><title>([^<]*)', self.html))

    def test_collectives_are_a_table_with_their_share_of_the_ceiling(self):
        measured = collective("all_reduce", "node1+node2", 353.85)
        ceiling = measured | {"name": "ceiling.all_reduce.busbw", "value": 375, "headline": False}
        target = gate(measured["name"], "node1+node2", "unreachable", min=491.84)
        page = self.page(
            record(
                host_names(2),
                measurements=[measured, ceiling | {"detail": "1.875 x 200"}],
                gates=[target | {"labels": measured["labels"]}],
            )
        )
        row = ["nccl.all_reduce.busbw", "2", "8", "16 GiB", "node1+node2", "353.9", "491.8", "375"]
        self.assertIn([*row, "94%", "unreachable"], page.rows)
        self.assertIn("| 375 | 94% | unreachable |", self.markdown)
        self.assertIn("1.875 x 200", page.text)
        self.assertRegex(self.run.stdout, r"\[2x8, 16 GiB\] +353.9 GB/s +94% of ceiling")

    def test_a_sweep_is_drawn_against_the_logarithm_of_its_size(self):
        sweep = table("nccl.alltoall", "node1", "rows", "s.csv", charts={"busbw": "GB/s"})
        rows = "size,busbw\n0,0\n1024,1\n1048576,20\n1073741824,40\n"
        page = self.page(record(tables=[sweep]), {"s.csv": rows})
        first, second, third = (x for x, _ in vertices(page.named("polyline")[0]))
        self.assertAlmostEqual(second - first, third - second, delta=0.2)
        self.assertIn("1 GiB", page.text)

    def test_of_many_sweeps_the_slowest_is_named(self):
        hosts = host_names(300)
        charts = {"busbw": "GB/s"}
        tables = [table("sweep", host, "rows", f"{host}.csv", charts=charts) for host in hosts]
        files = {f"{host}.csv": "size,busbw\n8,1\n64,480\n" for host in hosts}
        files["node177.csv"] = "size,busbw\n8,1\n64,200\n"
        page = self.page(record(hosts, tables=tables, environment={}), files)
        self.assertIn(">node177</text>", self.html)
        self.assertLess(len(page.named("polyline")), 60)

    def test_the_pair_map_shows_last_attempts_and_keeps_rails_apart(self):
        hosts = host_names(5)
        odd = {("node1", "node2"): 30, ("node2", "node4"): 30, ("node3", "node5"): ""}
        rows = [pair_row(*pair, odd.get(pair, 90)) for pair in itertools.combinations(hosts, 2)]
        rows += [pair_row("node2", "node1", 90, attempt=2)]
        rows += [pair_row("node1", "node3", 11, rail="mlx5_0:1")]
        page = self.pair_page(hosts, rows)
        self.assertEqual(self.tips(RED), {"node2 to node4: 30", "node4 to node2: 30"})
        self.assertEqual(
            self.tips(AMBER), {"node3 to node5: no result", "node5 to node3: no result"}
        )
        self.assertEqual(len(page.named("svg")), 2)

    def test_one_slow_link_among_1024_nodes_shows_in_a_small_page(self):
        hosts = host_names(1024)
        rows = [
            pair_row(*pair, 30 if pair == ("node77", "node901") else 90)
            for pair in itertools.combinations(hosts, 2)
        ]
        self.pair_page(hosts, rows)
        self.assertEqual(self.tips(RED), {"node77 to node901: 30", "node901 to node77: 30"})
        self.assertLess(len(self.html), 300_000)

    def test_what_nccl_used_is_folded_where_it_is_alike(self):
        usual = {"transport": "IB", "gpudirect_rdma": True}
        page = self.page(record(environment={"nccl_used": usual}))
        self.assertIn(["transport", "IB"], page.rows)
        used = dict.fromkeys(host_names(40), usual) | {"node7": usual | {"transport": "Socket"}}
        page = self.page(record(environment={"nccl_used": used}))
        self.assertIn(["node1 and 38 more", "IB", "true"], page.rows)
        self.assertIn(["node7", "Socket", "true"], page.rows)

    def test_a_fleet_of_1024_repeats_only_what_differs(self):
        hosts = host_names(1024)
        gpus = [f"{host}/gpu{number}" for host in hosts for number in range(8)]
        fleet = record(
            hosts,
            measurements=[
                measurement("speed", gpu, 400 if gpu == gpus[5000] else 700) for gpu in gpus
            ],
            gates=[gate("speed", gpu, "fail" if gpu == gpus[5000] else "pass") for gpu in gpus],
            checks=[{"name": "compute", "subject": host, "status": "completed"} for host in hosts],
        )
        fleet["environment"]["nodes"]["node33"]["system"]["kernel"] = "5.15.0"
        page = self.page(fleet)
        self.assertIn(["kernel", "6.8.0 on 1023 nodes; 5.15.0 on node33"], page.rows)
        self.assertEqual(page.text.count("96.00.74.00.01"), 1)
        self.assertIn(["node626", "fail", "8", "speed"], page.rows)
        self.assertIn(">node626/gpu0</text>", self.html)
        self.assertEqual(len(page.rows_with("completed")), 1)
        self.assertLess(len(self.html), 1_000_000)


if __name__ == "__main__":
    unittest.main()
