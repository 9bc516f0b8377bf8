"""Our encoder-decoder against PyTorch, through tests/model/translator_driver.c. For any device."""

import collections
import json
import math
import random

from harness import ASSAY, AssayTest

try:
    import torch
    import translator_reference as reference
    from half_products import quick_half_products
except ImportError:
    torch = None
else:
    torch.set_num_threads(1)  # its models are too small to repay waking another

EOS = 2
EPSILON = 0.1
CANDIDATE_COUNT = 10
LENGTHS = [(70, 33), (1, 9), (17, 1), (32, 67), (5, 6), (24, 16)]


def make_config(sharing, encoder, decoder=None, **settings):
    """Each stack is its vocabulary, width, FFN width, heads and layers."""
    config = {"format": 1, "model_type": "fairseq_transformer", "shared_embeddings": sharing}
    keys = ["vocab_size", "embed_dim", "ffn_embed_dim", "attention_heads", "layers"]
    for stack, sizes in (("encoder", encoder), ("decoder", decoder or encoder)):
        config |= {f"{stack}_{key}": size for key, size in zip(keys, sizes, strict=True)}
    config |= {"dropout": 0.3, "attention_dropout": 0.1, "activation_dropout": 0.2}
    return config | {"max_positions": 80, "ffn_init": "pytorch"} | settings


CONFIGS = {
    "none": make_config("none", (203, 64, 264, 2, 2), (301, 128, 96, 2, 3)),
    "decoder": make_config("decoder", (304, 128, 96, 4, 3), (200, 64, 72, 2, 1)),
    "all": make_config("all", (256, 64, 128, 2, 2)),
}


def random_pairs(config, lengths, seed=0):
    draw = random.Random(seed)

    def sentence(stack, length):
        ids = [0, *range(3, 40), config[f"{stack}_vocab_size"] - 1]
        return [*draw.choices(ids, k=length - 1), EOS]

    return [(sentence("encoder", one), sentence("decoder", other)) for one, other in lengths]


def yardstick(name):
    """A key's bias has no effect, so its gradient is only rounding, and is held to the query's."""
    return name.replace("k_proj.bias", "q_proj.bias")


def errors_of(results, exact):
    return {
        name: float((results[name].flatten() - values.flatten()).norm())
        / float(exact[yardstick(name)].norm())
        for name, values in exact.items()
    }


def random_search(config, source_lengths, step_counts, seed):
    """Steps that drop, repeat and reorder hypotheses; and each hypothesis's sentence and tokens."""
    draw = random.Random(seed)
    pairs = random_pairs(config, [(length, 1) for length in source_lengths], seed)
    steps = [[(sentence, 0, EOS) for sentence in range(len(pairs))]]
    histories = [[(sentence, [EOS]) for sentence in range(len(pairs))]]
    for step in range(1, max(step_counts)):
        rows = []
        for sentence in (index for index, count in enumerate(step_counts) if step < count):
            parents = [place for place, row in enumerate(steps[-1]) if row[0] == sentence]
            for parent in draw.choices(parents, k=draw.randint(1, 5)):
                rows.append((sentence, parent, draw.randrange(3, config["decoder_vocab_size"])))
        steps.append(rows)
        histories.append([(row[0], [*histories[-1][row[1]][1], row[2]]) for row in rows])
    return {"sources": [source for source, _ in pairs], "steps": steps}, histories


class TranslatorTest(AssayTest):
    device = "cpu"

    def setUp(self):
        super().setUp()
        if torch is None:
            self.skip_aloud("PyTorch is not installed; scripts/test gets it")
        self.program = ASSAY.with_name("translator_driver")

    def save(self, config, weights=None):
        folder = self.new_folder()
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(config))
        if weights is not None:
            reference.write_weights(folder, weights)
        return folder

    def start(self, action, status, **settings):
        out = self.new_folder()
        out.mkdir()
        job = {"action": action, "device": self.device, "precision": "fp32", "out": out} | settings
        return self.call(self.write("job.json", json.dumps(job, default=str)), status=status), out

    def drive(self, action, **settings):
        """What the driver printed, and the folder that it wrote."""
        run, out = self.start(action, 0, **settings)
        return json.loads(run.stdout), out

    def our_results(self, config, weights, batches, weight=0.25, **settings):
        size = config["decoder_vocab_size"]
        settings |= {"batches": batches, "weight": weight, "smoothing": EPSILON * size / (size - 1)}
        answer, out = self.drive("differentiate", model=self.save(config, weights), **settings)
        results = {name: values / weight for name, values in reference.read_weights(out).items()}
        for name in ("loss", "nll"):
            results[name] = torch.tensor(sum(outcome[name] for outcome in answer["passes"]))
        return results

    def reference_results(self, config, weights, pairs, dropout_key=None, autocast=None, scale=1):
        dtype = torch.float64 if autocast is None else torch.float32
        model = reference.Reference(config, weights, self.device, dtype, dropout_key)
        with torch.autocast(self.device, autocast, enabled=autocast is not None):
            loss, nll = model.losses(pairs, EPSILON)
        (scale * loss).backward()
        results = {name: values.grad / scale for name, values in model.weights.items()}
        results |= {"loss": loss.detach(), "nll": nll.detach()}
        return {name: values.cpu() for name, values in results.items()}

    def assert_match(self, label, ours, exact):
        self.assertEqual(ours.keys(), exact.keys())
        errors = errors_of(ours, exact)
        print(f"{label}: worst fp32 error {max(errors.values()):.1e}")
        self.assertEqual({name: errors[name] for name in errors if not errors[name] < 1e-4}, {})


class TranslatorCases:
    """Mixed into a TranslatorTest."""

    def test_losses_and_every_gradient_match_in_fp32(self):
        for sharing, config in CONFIGS.items():
            with self.subTest(sharing):
                weights, pairs = reference.random_weights(config), random_pairs(config, LENGTHS)
                ours = self.our_results(config, weights, [pairs])
                self.assert_match(sharing, ours, self.reference_results(config, weights, pairs))

    def test_they_match_under_the_same_dropout_masks(self):
        key = 0xFEDCBA9876543210
        for sharing, config in CONFIGS.items():
            with self.subTest(sharing):
                weights, pairs = reference.random_weights(config), random_pairs(config, LENGTHS)
                ours = self.our_results(config, weights, [pairs], dropout_key=key)
                exact = self.reference_results(config, weights, pairs, key)
                self.assert_match(f"{sharing}, with dropout", ours, exact)

    def test_passes_add_up_whichever_side_has_a_tail_and_over_several_chunks(self):
        config = CONFIGS["all"]
        weights = reference.random_weights(config)
        tails = [[(64, 64), (64, 3)], [(1, 1)], [(64, 64), (3, 64)], [(64, 64), (64, 64)]]
        batches = [random_pairs(config, lengths, seed) for seed, lengths in enumerate(tails)]
        batches.insert(1, random_pairs(config, [(3, 31), (9, 30), (2, 28)]) * 48)
        pairs = [pair for batch in batches for pair in batch]
        ours = self.our_results(config, weights, batches)
        self.assert_match("five passes", ours, self.reference_results(config, weights, pairs))

    def test_frozen_weights_give_the_same_losses_and_are_saved_as_they_were(self):
        config = CONFIGS["none"]
        weights, pairs = reference.random_weights(config), random_pairs(config, LENGTHS)
        ours = self.our_results(config, weights, [pairs], weight=1, is_frozen=True)
        exact = self.reference_results(config, weights, pairs)
        self.assert_match("frozen", ours, exact | weights)

    def half_error_ratios(self, config, precision, dtype):
        """Over several batches, since on one the ReLUs that flip make the ratios scatter."""
        weights = reference.random_weights(config)
        squares = collections.defaultdict(lambda: torch.zeros(2))
        for seed in range(6):
            pairs = random_pairs(config, LENGTHS, seed)
            ours = self.our_results(config, weights, [pairs], weight=128, precision=precision)
            exact = self.reference_results(config, weights, pairs)
            with quick_half_products(self.device):
                theirs = self.reference_results(config, weights, pairs, autocast=dtype, scale=128)
            errors = [errors_of(side, exact) for side in (ours, theirs)]
            for name in weights:
                squares[name] += torch.tensor([errors[0][name], errors[1][yardstick(name)]]) ** 2
            self.assertLess(errors[0]["loss"], torch.finfo(dtype).eps / 4)
        return {name: float(sums[0] / sums[1]) ** 0.5 for name, sums in squares.items()}

    def test_half_precision_is_at_most_twice_as_wrong_as_autocast(self):
        for precision, dtype in (("bf16", torch.bfloat16), ("fp16", torch.float16)):
            with self.subTest(precision):
                ratios = self.half_error_ratios(CONFIGS["none"], precision, dtype)
                ordered = sorted(ratios.values())
                median = ordered[len(ordered) // 2]
                print(f"{precision}: median ratio {median:.2f}, and worst {ordered[-1]:.2f}")
                self.assertEqual(
                    {name: ratios[name] for name in ratios if not ratios[name] <= 2}, {}
                )

    def decoding_error(self, model, sources, histories, outcome):
        """The most that a step's scores differ from the full pass's, by id or by rank."""
        sentences, inputs = zip(*histories, strict=True)
        with torch.no_grad():
            exact = model.log_probabilities([sources[index] for index in sentences], inputs)
        exact = exact[:, -1].cpu()
        ids = torch.tensor(outcome["ids"]).view(-1, CANDIDATE_COUNT)
        scores = torch.tensor(outcome["log_probabilities"]).view(-1, CANDIDATE_COUNT + 1)
        wanted = [exact.gather(1, ids), exact.topk(CANDIDATE_COUNT).values, exact[:, EOS, None]]
        found = [scores[:, :-1], scores[:, :-1], scores[:, -1:]]
        return float((torch.cat(wanted, 1) - torch.cat(found, 1)).abs().max())

    def test_incremental_decoding_equals_the_full_pass_after_reordering(self):
        cases = [
            ("none", "fp32", True, 1e-4),
            ("decoder", "fp32", False, 1e-4),
            ("all", "fp16", True, 8 * torch.finfo(torch.float16).eps),
            ("all", "bf16", False, 8 * torch.finfo(torch.bfloat16).eps),
        ]
        for sharing, precision, is_frozen, bound in cases:
            with self.subTest(sharing, precision=precision):
                config = CONFIGS[sharing]
                weights = reference.random_weights(config)
                searches = [
                    random_search(
                        config, [9, 1, 70, 23, 4, 8, 2, 11], [2, 9, 1, 12, 5, 7, 7, 3], 0
                    ),
                    random_search(config, [6], [80 if sharing == "decoder" else 4], 1),
                ]
                settings = {"precision": precision, "is_frozen": is_frozen}
                settings["searches"] = [search for search, _ in searches]
                answer, _ = self.drive("decode", model=self.save(config, weights), **settings)
                model = reference.Reference(config, weights, self.device)
                steps = [(search["sources"], step) for search, each in searches for step in each]
                worst = max(
                    self.decoding_error(model, *step, outcome)
                    for step, outcome in zip(steps, answer["steps"], strict=True)
                )
                print(f"decoding {sharing} in {precision}: worst error {worst:.1e}")
                self.assertLess(worst, bound)

    def assert_drawn(self, name, values, shape, config):
        """Each uniform distribution is given by its bound, as PyTorch gives it."""
        if "layer_norm" in name:
            self.assertEqual(set(values.tolist()), {1 if name.endswith("weight") else 0})
        elif "layers" not in name:
            self.assertAlmostEqual(float(values.std()) * math.sqrt(shape[1]), 1, delta=0.03)
            self.assertGreater(float(values.max()), 3 * float(values.std()))
            self.assertEqual(bool(values.view(shape)[1].any()), "output_projection" in name)
        else:
            is_xavier = ".fc" not in name or config["ffn_init"] == "xavier"
            bound = 1 / math.sqrt(shape[1])
            if name.endswith("weight") and is_xavier:
                is_scaled = name.split(".")[-2] in ("q_proj", "k_proj", "v_proj")
                gain = math.sqrt(0.5) if is_scaled and "encoder_attn" not in name else 1
                bound = gain * math.sqrt(6 / sum(shape))
            elif is_xavier and (".fc" in name or "out_proj" in name):
                bound = 0
            least = bound * (1 - 30 / len(values))
            self.assertTrue(least <= values.max() <= bound * (1 + 1e-6))
            self.assertTrue(least <= -values.min() <= bound * (1 + 1e-6))

    def test_weights_start_as_fairseqs_do(self):
        for ffn_init in ("pytorch", "xavier"):
            # Its stacks differ in width, for which fairseq does not scale cross attention down.
            config = CONFIGS["none"] | {"ffn_init": ffn_init}
            _, out = self.drive("initialise", model=self.save(config), seed=1)
            weights, shapes = reference.read_weights(out), reference.shapes_of(config)
            self.assertEqual(json.loads((out / "config.json").read_text()), config)
            self.assertEqual(weights.keys(), shapes.keys())
            for name, values in weights.items():
                with self.subTest(name, ffn_init=ffn_init):
                    self.assert_drawn(
                        name, values, shapes[name.replace(".bias", ".weight")], config
                    )
