"""The three ways to install: `cmake --install`, and the tarball and .deb of scripts/package."""

import os
import re
import unittest
from pathlib import Path

from harness import BUILD, ROOT
from packages import PackageTest, output_of
from ranks import OnRanks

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
ON_EVERY_NODE = re.compile(r"lib(c|m|dl|rt|pthread|resolv|mvec|stdc\+\+|gcc_s)\.so|ld-linux")
LEFT_TO_THE_SITE = re.compile(r"libassay-.*mpi")


class PackagesTest(OnRanks, PackageTest):
    def assert_works(self, prefix):
        for name in INSTALLED:
            self.assertGreater((prefix / name).stat().st_size, 0, name)
        self.assertTrue(os.access(prefix / "share/doc/assay/examples/wordle.sh", os.X_OK))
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
        if not list(self.unpack_tarball().glob("lib/assay/libcublasLt*")):
            self.assertLess(self.package("*.tar.gz").stat().st_size, 45e6)
        self.assert_works(self.unpack_tarball())

    def test_the_tarball_carries_every_library_but_the_c_and_cpp_runtimes(self):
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
                if not ON_EVERY_NODE.search(name):
                    self.assertTrue(Path(path).resolve().is_relative_to(home.resolve()), path)
                    carried.add(name.split(".so")[0])
        self.assertLessEqual({"libdnnl", "libjson-c", "libgomp"}, carried)
        self.assertEqual(
            [path.name for path in home.rglob("*") if ON_EVERY_NODE.match(path.name)], []
        )

    def test_the_tarball_leaves_hwloc_to_the_site(self):
        self.assertEqual(list(self.unpack_tarball().rglob("libhwloc*")), [])

    def test_the_tarball_has_a_licence_for_what_it_carries(self):
        home = self.unpack_tarball()
        carried = {path.name.split(".so")[0] for path in home.glob("lib/assay/*.so.*")}
        linked = {"libarchive", "libexpat", "libevent"}
        licences = {path.name for path in home.glob("share/doc/assay/licences/*")}
        self.assertIn("libcurl", carried)
        self.assertEqual(licences, carried | linked | {"common-licenses"})

    def test_a_library_that_needs_a_newer_glibc_is_named_and_refused(self):
        versions = self.write("versions", "GLIBC_2.34 { old; }; GLIBC_2.100 { new; };")
        source = self.write("glibc.c", "void old(void) {} void new(void) {}")
        compile_library = ["cc", "-shared", "-fPIC", "-nostdlib", "-o"]
        glibc = self.folder / "glibc"
        output_of(*compile_library, glibc, source, f"-Wl,--version-script={versions}")
        for name, status in [("old", 0), ("new", 1)]:
            source = self.write(f"{name}/user.c", f"void {name}(void); void f(void) {{{name}();}}")
            output_of(*compile_library, source.with_suffix(".so"), source, glibc)
            self.program = ROOT / "scripts" / "check-portable"
            run = self.call(source.parent, status=status)
        self.assertIn("user.so needs GLIBC_2.100, for new", run.stderr)

    def test_the_mpi_module_is_built_anew_from_the_installed_source(self):
        self.require_mpi()
        prefix = self.folder / "a prefix"
        output_of("cmake", "--install", BUILD, "--prefix", prefix)
        self.on_ranks(2, prefix / "bin" / "assay")
        (prefix / "lib/assay/libassay-mpi.so").unlink()
        output_of(prefix / "share/assay/build-mpi-module")
        sweep = ["--only", "collectives", "--collectives", "all_reduce", "-b", "1K", "-e", "1K"]
        run = self.assay("fabric", "--device", "cpu", *sweep, "--sysroot", self.sysroot)
        self.assertEqual(run.value("nccl.all_reduce.errors"), 0)

    def test_the_deb_holds_a_working_program_and_depends_on_its_libraries(self):
        package = self.package("*.deb")
        output_of("dpkg-deb", "--extract", package, self.folder / "root")
        self.assert_works(self.folder / "root" / "usr")
        self.assertIn("libdnnl", output_of("dpkg-deb", "--field", package, "Depends"))


if __name__ == "__main__":
    unittest.main()
