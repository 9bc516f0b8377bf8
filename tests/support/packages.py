"""What scripts/package has made. The tarball is unpacked once for all the tests of a program."""

import functools
import subprocess
import tempfile
from pathlib import Path

from cpu_node import CpuNodeTest
from harness import BUILD

UNPACKED = tempfile.TemporaryDirectory()


def output_of(*words, **options):
    return subprocess.check_output(list(map(str, words)), text=True, **options)


@functools.cache
def unpack(tarball):
    """Under a name and at a depth that the build never knew."""
    home = Path(UNPACKED.name) / "some where" / "else"
    home.mkdir(parents=True)
    output_of("tar", "-xzf", tarball, "-C", home, "--strip-components=1")
    return home


class PackageTest(CpuNodeTest):
    def package(self, pattern):
        found = sorted((BUILD / "packages").glob(pattern), key=lambda path: path.stat().st_mtime)
        if not found:
            self.skip_aloud("there are no packages; scripts/package makes them")
        return found[-1]

    def unpack_tarball(self):
        return unpack(self.package("*.tar.gz"))
