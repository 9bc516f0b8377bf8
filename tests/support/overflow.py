"""An overflow in fp16 on one rank of two, while the other has a batch and a finite gradient."""

from layouts import LayoutCases
from mt_training import EOS, FIRST_WORD, small_model
from training import steps_of

# Every word of the long target is the same, so their gradients add up in the short source.
STEEP_PAIR = [[FIRST_WORD, EOS], [FIRST_WORD + 1] * 120 + [EOS]]
GENTLE_PAIR = [[*range(FIRST_WORD, FIRST_WORD + 8), EOS], [FIRST_WORD + 2, EOS]]


def first_overflows(run):
    """How often the loss scale was halved before the first update."""
    return run.stderr.split("train_inner")[0].count("gradient overflow")


class OverflowCases(LayoutCases):
    """Mix it in before an MtTrainingTest."""

    def job_of_pairs(self, name, *pairs):
        """Each pair is a batch, and the loss scale starts too high for either."""
        words = [self.data_folder(name, train=pairs), *small_model(64), "--batch-size", 1]
        words += ["--dropout", 0, "--lr", 1e-4, "--adam-eps", 1e-6, "--max-update", 3]
        words += ["--fp16", "--fp16-init-scale", 2**22, "--log-interval", 1]
        return [*words, "--disable-validation", "--no-epoch-checkpoints"]

    def assert_one_ranks_overflow_drops_the_update(self, train_on):
        """A run of each pair alone, from the same weights, shows the scales at which it overflows.
        `train_on` takes a number of ranks and the words of `mt train`."""
        gentle = first_overflows(train_on(1, *self.job_of_pairs("gentle", GENTLE_PAIR)))
        steep = first_overflows(train_on(1, *self.job_of_pairs("steep", STEEP_PAIR)))
        self.assertLess(gentle, steep, "no scale overflows with one pair and not with the other")

        words = self.job_of_pairs("both", STEEP_PAIR, GENTLE_PAIR)
        run = train_on(2, *words)
        self.assertEqual(first_overflows(run), steep)
        self.assertEqual([step["samples"] for step in steps_of(run)], [2, 2, 2])
        self.assert_same_training(run, train_on(1, *words, "--update-freq", 2))
