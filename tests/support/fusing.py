"""--fuse through whole training runs. `conformance BACKEND plain` compares each operator alone."""

from mt_training import small_model
from training import random_samples, relative_error, steps_of

LENGTHS = [60, 7, 33, 128, 2, 90]
DECODER_OPERATORS = ["norm", "rotary", "swiglu", "cross-entropy", "adamw"]
TRANSLATOR_OPERATORS = ["embed", "layer-norm", "relu", "cross-entropy", "adamw"]


class FusingCases:
    """Mixed into a TrainingTest."""

    def tiny(self, precision):
        data = self.data_file(random_samples(LENGTHS, 1024))
        return ["--preset", "tiny", "--data", data, "--max-length", 128, "--precision", precision]

    def translate(self, precision, fuse):
        words = ["--synthetic", "--synthetic-vocab", 104, "--synthetic-length", 9, *small_model(64)]
        words += ["--max-tokens", 256, "--max-update", 3, "--lr", 1e-3, "--no-save"]
        words += ["--dropout", 0.2, "--activation-dropout", 0.2, "--clip-norm", 0.1]
        words += ["--criterion", "label_smoothed_cross_entropy", "--label-smoothing", 0.1]
        words += ["--precision", precision, "--device", self.device, "--fuse", fuse]
        return steps_of(self.assay("mt", "train", *words, status=0))

    def assert_same_course(self, plain, fused, tolerance):
        self.assertEqual(len(plain), 3)
        for ours, reference in zip(plain, fused, strict=True):
            for name in ("loss", "grad_norm"):
                self.assertAlmostEqual(ours[name] / reference[name], 1, delta=tolerance, msg=name)

    def test_a_decoder_has_the_same_gradients_with_nothing_fused(self):
        for precision, tolerance in (("fp32", 1e-5), ("bf16", 2**-5)):
            with self.subTest(precision):
                _, fused = self.differentiate(*self.tiny(precision))
                _, plain = self.differentiate(*self.tiny(precision), "--fuse", "none")
                errors = {name: relative_error(plain[name], fused[name]) for name in fused}
                self.assertLess(max(errors.values()), tolerance, errors)
        self.assertGreater(max(errors.values()), 0, "rounding between the steps left no trace")

    def test_a_decoder_takes_the_same_course_with_any_one_operator_plain(self):
        words = [*self.tiny("fp32"), "--steps", 3, "--lr", 1e-3, "--clip-norm", 0.1, "--no-save"]
        fused = steps_of(self.sft(*words))
        for name in DECODER_OPERATORS:
            with self.subTest(name):
                plain = steps_of(self.sft(*words, "--fuse", f"no-{name}"))
                self.assert_same_course(plain, fused, 1e-4)

    def test_a_translator_takes_the_same_course_with_its_operators_plain(self):
        fused = self.translate("fp32", "all")
        for name in TRANSLATOR_OPERATORS:
            with self.subTest(name):
                self.assert_same_course(self.translate("fp32", f"no-{name}"), fused, 1e-4)
        plain, fused = self.translate("fp16", "none"), self.translate("fp16", "all")
        self.assert_same_course(plain, fused, 2**-8)
        self.assertNotEqual(plain[0]["grad_norm"], fused[0]["grad_norm"])

    def test_the_scratch_is_in_the_plan(self):
        words = [*self.tiny("fp32"), "--steps", 1, "--no-save", "--fuse"]
        fused, plain = (self.sft(*words, fuse) for fuse in ("all", "norm+swiglu"))
        extra = plain.value("train.planned_memory") - fused.value("train.planned_memory")
        self.assertAlmostEqual(1024 * extra, 64 if self.device == "cpu" else 512)
