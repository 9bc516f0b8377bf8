"""Made-up text with a language's statistics, at tens of megabytes a second."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy

BATCH_SENTENCES = 50_000
DISTINCT_WORDS = 2_000_000


class Prose:
    """Words follow Zipf's law. The commonest are a tokenizer's own, in the order of their ids, and
    the rest are compounds of two, so new words keep coming as they do in real text."""

    def __init__(self, tokenizer: Path, seed: int) -> None:
        vocabulary = json.loads((tokenizer / "vocab.json").read_text())
        stems = [token[1:] for token in vocabulary if re.fullmatch("Ġ[A-Za-z]{2,}", token)]
        self.draw = numpy.random.default_rng(seed)
        words = numpy.array([*stems], dtype=object)
        halves = self.draw.integers(len(stems) // 4, size=(2, DISTINCT_WORDS))
        self.words = numpy.concatenate([words, words[halves[0]] + words[halves[1]]])
        self.words[3:40:12] += ","
        weights = (numpy.arange(len(self.words)) + 2.7) ** -1.15
        self.shares = numpy.cumsum(weights / weights.sum())

    def sentences(self, lengths: numpy.ndarray) -> Iterator[str]:
        for first in range(0, len(lengths), BATCH_SENTENCES):
            ends = numpy.cumsum(lengths[first : first + BATCH_SENTENCES]).tolist()
            ranks = self.shares.searchsorted(numpy.sort(self.draw.random(ends[-1])))
            words = self.words[self.draw.permutation(ranks)].tolist()
            for start, end in zip([0, *ends], ends, strict=False):
                yield " ".join(words[start:end]) + "."

    def lengths(self, count: int, median: float) -> numpy.ndarray:
        return 1 + (median * self.draw.lognormal(sigma=0.6, size=count)).astype(int)
