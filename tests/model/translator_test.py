"""The encoder-decoder on the CPU back end, and its files."""

import json
import unittest

from translator_parity import (
    CONFIGS,
    TranslatorCases,
    TranslatorTest,
    make_config,
    random_pairs,
    random_search,
    torch,
)

if torch is not None:
    import translator_reference as reference


class ParityTest(TranslatorCases, TranslatorTest):
    pass


class ShapeTest(TranslatorTest):
    def test_published_models_have_their_published_numbers_of_parameters(self):
        base, tiny = (32768, 512, 2048, 8, 6), (9712, 128, 256, 4, 4)
        cases = [("decoder", base, 77692928), ("all", base, 60915712), ("all", tiny, 2568192)]
        for sharing, sizes, count in cases:
            answer, _ = self.drive("declare", model=self.save(make_config(sharing, sizes)))
            self.assertEqual(answer["parameter_count"], count)

    def one_pass(self, config, pairs):
        model = self.save(config, reference.random_weights(config))
        return self.drive("differentiate", model=model, batches=[pairs], weight=1, smoothing=0)[0]

    def test_flops_are_pytorchs_count_less_the_masked_half_of_causal_attention(self):
        from torch.utils.flop_counter import FlopCounterMode

        config = CONFIGS["none"]
        pairs = random_pairs(config, [(7, 12)] * 3)
        with FlopCounterMode(display=False) as counter:
            self.reference_results(config, reference.random_weights(config), pairs)
        masked_pairs = config["decoder_layers"] * 3 * (12 * 11 // 2)
        masked = masked_pairs * 6 * 2 * config["decoder_embed_dim"]
        flops = self.one_pass(config, pairs)["passes"][0]["flops"]
        self.assertEqual(flops, counter.get_total_flops() - masked)

    def test_hooks_surround_each_block_of_both_stacks(self):
        config = CONFIGS["none"]
        notes = [{"forward": block} for block in range(5)]
        notes += [{"backward": block} for block in reversed(range(5))]
        hooks = self.one_pass(config, random_pairs(config, [(2, 3)]))["hooks"]
        self.assertEqual(hooks, [note for note in notes for _ in ("before", "after")])


class FolderTest(TranslatorTest):
    config = CONFIGS["all"]

    def assert_fails(self, action, words, **settings):
        run, out = self.start(action, 1, **settings)
        self.assertIn(words, run.stderr)
        self.assertEqual(list(out.iterdir()), [])

    def test_the_average_is_the_mean_rounded_once(self):
        models = [reference.random_weights(self.config, seed) for seed in range(3)]
        _, out = self.drive("average", models=[self.save(self.config, each) for each in models])
        average = reference.read_weights(out)
        self.assertEqual(average.keys(), models[0].keys())
        for name, values in average.items():
            mean = sum(model[name].double().flatten() for model in models) / 3
            self.assertTrue(torch.equal(values, mean.float()), name)
        self.assertEqual(json.loads((out / "config.json").read_text()), self.config)

    def test_models_that_differ_only_in_heads_are_not_averaged(self):
        weights = reference.random_weights(self.config)
        other = self.config | {"decoder_attention_heads": 1}
        models = [self.save(self.config, weights), self.save(other, weights)]
        self.assert_fails("average", f"config.json are not those of {models[0]}", models=models)

    def test_weights_that_do_not_fit_their_config_are_refused(self):
        weights = reference.random_weights(self.config)
        cases = [
            ({"shared_embeddings": "decoder"}, "lack decoder.embed_tokens.weight"),
            ({"encoder_ffn_embed_dim": 64}, "fc1.weight is 128 x 64"),
            ({"decoder_layers": 1}, "is no part of the model"),
        ]
        for change, words in cases:
            self.assert_fails("decode", words, model=self.save(self.config | change, weights))

    def test_a_config_that_makes_no_model_is_refused_by_name(self):
        cases = [
            ({"format": 2}, "config.json: its format is 2"),
            ({"format": None}, "format must be 1"),
            ({"model_type": "llama"}, "assay mt train"),
            ({"encoder_layers": 0}, "encoder_layers must be a whole number"),
            ({"max_positions": 1e30}, "max_positions must be a whole number"),
            ({"decoder_attention_heads": 3}, "a multiple of decoder_attention_heads"),
            ({"attention_dropout": 1}, "attention_dropout must be"),
            ({"decoder_vocab_size": 300}, "joined dictionary"),
            ({"decoder_embed_dim": 128}, "they are 64 and 128"),
            ({"shared_embeddings": True}, "none, decoder or all"),
            ({"ffn_init": "other"}, "pytorch or xavier"),
        ]
        for change, words in cases:
            self.assert_fails("declare", words, model=self.save(self.config | change))
        checkpoint = self.write("checkpoint_best.pt", "")
        self.assert_fails("declare", "fairseq's checkpoints are not read", model=checkpoint)

    def test_a_precision_that_the_device_lacks_is_refused_before_any_work(self):
        model = self.save(self.config)
        self.assert_fails(
            "initialise", "cannot run the model in fp64", model=model, precision="fp64"
        )

    def test_a_step_past_the_plan_is_refused(self):
        model = self.save(self.config, reference.random_weights(self.config))
        search, _ = random_search(self.config, [3], [81], 0)
        self.assert_fails("decode", "step 81", model=model, searches=[search])


if __name__ == "__main__":
    unittest.main()
