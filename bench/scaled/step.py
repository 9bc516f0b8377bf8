"""What a case of bench/scale.py is made of."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Step:
    """A command, run in the case's folder. Its run folder is named like it, for later steps."""

    name: str
    words: str
    has_folder: bool = True


@dataclass
class Case:
    """`steps` writes the inputs for a size into a folder, and yields the commands on them."""

    steps: Callable[[Path, int], Iterator[Step]]
    full_size: int
    unit: str
