"""The three ways to install: `cmake --install`, and the tarball and .deb of scripts/package."""

import re
import subprocess
import unittest
from pathlib import Path

from cpu_node import CpuNodeTest
from harness import BUILD

INSTALLED = [
    "bin/assay",
    "share/assay/wordle-words.txt",
    "share/assay/wordle-words.copyright",
    "share/man/man1/assay.1",
    "share/bash-completion/completions/assay",
    "share/doc/assay/LICENSE",
    "share/doc/assay/docs/accept.md",
    "share/doc/assay/specs/cards/h100-sxm.yaml",
]
GLIBC = re.compile(r"lib(c|m|dl|rt|pthread|resolv|mvec)\.so|ld-linux")
LEFT_TO_THE_SITE = re.compile(r"libassay-.*mpi")


def output_of(*words):
    return subprocess.check_output(list(map(str, words)), text=True)


class PackagesTest(CpuNodeTest):
    def package(self, pattern):
        found = sorted((BUILD / "packages").glob(pattern), key=lambda path: path.stat().st_mtime)
        if not found:
            self.skip_aloud("there are no packages; scripts/package makes them")
        return found[-1]

    def unpack_tarball(self):
        """Under a name and at a depth that the build never knew."""
        home = self.folder / "some where" / "else"
        home.mkdir(parents=True)
        output_of("tar", "-xzf", self.package("*.tar.gz"), "-C", home, "--strip-components=1")
        return home

    def assert_works(self, prefix):
        for name in INSTALLED:
            self.assertGreater((prefix / name).stat().st_size, 0, name)
        self.program = prefix / "bin" / "assay"
        self.environment.pop("LD_LIBRARY_PATH", None)
        run = self.accept("--only", "inventory,stress", status=0)
        self.assertGreater(run.value("gemm.fp32.stress"), 0)
        modules = {path.name for path in prefix.glob("lib/assay/libassay-*.so")}
        self.assertEqual(modules, {path.name for path in BUILD.glob("libassay-*.so")})
        # With or without a GPU here, the program must get as far as asking the driver.
        on_gpu = self.accept("--only", "inventory", device="cuda")
        is_missed = "has no libassay-cuda.so" in on_gpu.stderr
        self.assertEqual(is_missed, "libassay-cuda.so" not in modules, on_gpu.stderr)

    def test_cmake_installs_a_working_program(self):
        output_of("cmake", "--install", BUILD, "--prefix", self.folder / "prefix")
        self.assert_works(self.folder / "prefix")

    def test_the_tarball_is_under_45_mb_and_runs_from_another_folder(self):
        self.assertLess(self.package("*.tar.gz").stat().st_size, 45e6)
        self.assert_works(self.unpack_tarball())

    def test_the_tarball_carries_every_library_but_glibcs(self):
        home = self.unpack_tarball()
        modules = [
            path
            for path in home.glob("lib/assay/libassay-*")
            if not LEFT_TO_THE_SITE.search(path.name)
        ]
        carried = set()
        for program in [home / "bin" / "assay", home / "lib/assay/libcurl.so.4", *modules]:
            listing = output_of("env", "-u", "LD_LIBRARY_PATH", "ldd", program)
            for name, path in re.findall(r"^\s*(\S+) => (.*?)(?: \(0x\w+\))?$", listing, re.M):
                if not GLIBC.search(name):
                    self.assertTrue(Path(path).resolve().is_relative_to(home.resolve()), path)
                    carried.add(name.split(".so")[0])
        self.assertLessEqual({"libdnnl", "libjson-c", "libgomp"}, carried)
        self.assertEqual([path.name for path in home.rglob("*") if GLIBC.match(path.name)], [])

    def test_the_tarball_leaves_hwloc_to_the_site(self):
        self.assertEqual(list(self.unpack_tarball().rglob("libhwloc*")), [])

    def test_the_tarball_has_a_licence_for_what_it_carries(self):
        licences = {path.name for path in self.unpack_tarball().glob("share/doc/assay/licences/*")}
        libraries = ("libdnnl", "libjson-c", "libgomp", "libarchive", "libssl", "libcurl")
        for library in (*libraries, "libevent"):
            self.assertTrue(any(name.startswith(library) for name in licences), library)

    def test_the_deb_holds_a_working_program_and_depends_on_its_libraries(self):
        package = self.package("*.deb")
        output_of("dpkg-deb", "--extract", package, self.folder / "root")
        self.assert_works(self.folder / "root" / "usr")
        self.assertIn("libdnnl", output_of("dpkg-deb", "--field", package, "Depends"))


if __name__ == "__main__":
    unittest.main()
