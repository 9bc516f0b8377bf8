"""Our decoders against transformers', on random checkpoints that it writes. For any device."""

import collections
import json
import subprocess

from harness import ASSAY
from training import UNSUPERVISED, random_samples, state_file, steps_of

try:
    import torch
    import transformers
    from half_products import quick_half_products
    from safetensors.torch import load_file
except ImportError:
    torch = None
else:
    torch.set_num_threads(1)  # its models are too small to repay waking another

VOCABULARY_SIZE = 1001
LENGTHS = [131, 2, 64, 17, 200, 65]
ONE_STEP = ["--max-length", "256", "--batch-tokens", "4096"]
LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
# Each is a model_type; hidden size, query heads, key heads and head size; and the rest.
FAMILIES = {
    "qwen3": ("qwen3", 96, 4, 2, 128, {"tie_word_embeddings": True, "rope_theta": 1e6}),
    "qwen2.5": ("qwen2", 224, 7, 1, 32, {"tie_word_embeddings": False, "rope_theta": 1e6}),
    "llama3": ("llama", 128, 2, 2, 64, {"rope_parameters": LLAMA_3_ROPE}),
    "smollm2": ("llama", 192, 3, 1, 64, {"tie_word_embeddings": True, "pad_token_id": 2}),
    "biased": ("llama", 64, 2, 1, 32, {"attention_bias": True, "mlp_bias": True}),
}


def make_model(family, layer_count=2, vocabulary_size=VOCABULARY_SIZE, mlp_width=264):
    model_type, width, query_heads, key_heads, head_size, settings = FAMILIES[family]
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=vocabulary_size,
        hidden_size=width,
        intermediate_size=mlp_width,
        num_hidden_layers=layer_count,
        num_attention_heads=query_heads,
        num_key_value_heads=key_heads,
        head_dim=head_size,
        initializer_range=0.08,
        **settings,
    )
    torch.manual_seed(1)
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():  # norms of one and biases of zero would hide their own mistakes
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter += 0.2 * torch.randn_like(parameter)
    return model


def error_of(values, reference):
    return float((values.flatten() - reference.flatten()).norm() / (reference.norm() + 1e-6))


class ParityCases:
    """Mixed into a TrainingTest."""

    def setUp(self):
        super().setUp()
        if torch is None:
            self.skip_aloud("PyTorch and transformers are not installed; scripts/test gets them")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()

    def save(self, model, name="model", **settings):
        model.save_pretrained(self.folder / name, **settings)
        model.to(self.device)
        return self.folder / name

    def reference_pass(self, model, samples, is_bf16=False):
        """Each sample alone, so that nothing here knows of packing."""
        logits, total, count = [], 0, 0
        for sample in samples:
            ids = torch.tensor([sample["input_ids"]], device=self.device)
            labels = torch.tensor(sample["labels"][1:], device=self.device)
            with torch.autocast(self.device, torch.bfloat16, enabled=is_bf16):
                logits.append(model(ids, use_cache=False).logits[0].float())
            total += torch.nn.functional.cross_entropy(logits[-1][:-1], labels, reduction="sum")
            count += int((labels != UNSUPERVISED).sum())
        return total / count, torch.cat(logits).detach()

    def reference_results(self, model, samples, is_bf16=False):
        model.zero_grad()
        loss, logits = self.reference_pass(model, samples, is_bf16)
        loss.backward()
        results = {name: parameter.grad for name, parameter in model.named_parameters()}
        results |= {"loss": loss.detach(), "logits": logits}
        return {name: values.cpu().clone() for name, values in results.items()}

    def our_results(self, folder, samples, precision):
        words = ["--model", folder, "--data", self.data_file(samples), "--precision", precision]
        step, gradients = self.differentiate(*words, *ONE_STEP)
        path = self.folder / "logits.safetensors"
        sequences = [",".join(map(str, sample["input_ids"])) for sample in samples]
        probe = [ASSAY.with_name("decoder_logits"), folder, self.device, precision, path]
        subprocess.run([*probe, *sequences], check=True)
        results = {
            name: torch.frombuffer(values, dtype=torch.float32)
            for name, values in gradients.items()
        }
        return results | {"loss": torch.tensor(step["loss"])} | load_file(path)

    def test_logits_loss_and_every_gradient_match_in_fp32(self):
        samples = random_samples(LENGTHS, VOCABULARY_SIZE)
        for family in FAMILIES:
            with self.subTest(family):
                model = make_model(family)
                folder = self.save(model, family, max_shard_size="400KB")
                ours = self.our_results(folder, samples, "fp32")
                theirs = self.reference_results(model, samples)
                self.assertEqual(ours.keys(), theirs.keys())
                errors = {name: error_of(ours[name], theirs[name]) for name in theirs}
                print(f"{family}: worst fp32 error {max(errors.values()):.1e}")
                self.assertEqual([name for name in errors if not errors[name] < 1e-4], [], errors)

    def bf16_squared_errors(self, model, folder, lengths=LENGTHS):
        """Ours and autocast's. On one batch, a key bias's ratio scatters from 0.5 to 2."""
        squares = collections.defaultdict(lambda: torch.zeros(2))
        for seed in range(4):
            samples = random_samples(lengths, VOCABULARY_SIZE, seed)
            ours = self.our_results(folder, samples, "bf16")
            exact = self.reference_results(model, samples)
            with quick_half_products(self.device):
                theirs = self.reference_results(model, samples, is_bf16=True)
            for name in exact:
                errors = [error_of(side[name], exact[name]) for side in (ours, theirs)]
                squares[name] += torch.tensor(errors) ** 2
        return squares

    def test_bf16_is_at_most_twice_as_wrong_as_autocast(self):
        of_losses = torch.zeros(2)  # one number's error can vanish by chance, so all are pooled
        for family, layer_count in [*((name, 2) for name in FAMILIES), ("qwen3", 12)]:
            with self.subTest(family, layers=layer_count):
                model = make_model(family, layer_count)
                squares = self.bf16_squared_errors(model, self.save(model, family))
                of_losses += squares.pop("loss")
                ratios = {name: float(sums[0] / sums[1]) ** 0.5 for name, sums in squares.items()}
                print(f"{family}, {layer_count} layers: worst ratio {max(ratios.values()):.2f}")
                self.assertEqual([name for name in ratios if not ratios[name] <= 2], [], ratios)
        print(f"losses: ratio {float(of_losses[0] / of_losses[1]) ** 0.5:.2f}")
        self.assertLessEqual(float(of_losses[0] / of_losses[1]) ** 0.5, 2)

    def reference_training(self, model, samples, schedule):
        """Twenty steps of two samples, which go round the ten twice over and more."""
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        groups = [
            {"params": [item for item in trained if item.dim() > 1], "weight_decay": 0.1},
            {"params": [item for item in trained if item.dim() == 1], "weight_decay": 0},
        ]
        optimizer = torch.optim.AdamW(groups, lr=1e-3, betas=(0.9, 0.95), eps=1e-6)
        scheduler = transformers.get_scheduler(schedule.replace("-", "_"), optimizer, 3, 20)
        steps = []
        for step in range(20):
            first = 2 * step % len(samples)
            loss, _ = self.reference_pass(model, samples[first : first + 2])
            loss.backward()
            norm = torch.nn.utils.clip_grad_norm_(trained, 0.5)
            rate = scheduler.get_last_lr()[0]
            steps.append({"loss": loss.item(), "grad_norm": float(norm), "lr": rate})
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
        return steps

    def our_training(self, folder, samples, schedule, *words):
        words += ("--model", folder, "--data", self.data_file(samples), "--precision", "fp32")
        words += ("--packing", "none", "--no-shuffle", "--max-length", 128, "--batch-tokens", 256)
        words += ("--lr", 1e-3, "--beta2", 0.95, "--adam-epsilon", 1e-6, "--weight-decay", 0.1)
        words += ("--clip-norm", 0.5, "--schedule", schedule, "--warmup-steps", 3)
        return self.sft(*words, "--steps", 20, "--save-every", 1, "--keep", 20)

    def assert_tracks(self, run, reference):
        for ours, theirs in zip(steps_of(run), reference, strict=True):
            for name, value in theirs.items():
                self.assertAlmostEqual(ours[name], value, delta=1e-4 * value, msg=(name, ours))

    def assert_same_logits(self, loaded, model, samples):
        with torch.no_grad():
            ours = self.reference_pass(loaded.to(self.device), samples)[1]
            self.assertLess(error_of(ours, self.reference_pass(model, samples)[1]), 1e-4)

    def test_twenty_steps_track_and_transformers_loads_the_result(self):
        samples = random_samples([31, 90, 8, 128, 47, 64, 20, 5, 77, 33], VOCABULARY_SIZE)
        schedules = ["cosine", "linear", "inverse-sqrt", "cosine", "linear"]
        for family, schedule in zip(FAMILIES, schedules, strict=True):
            with self.subTest(family):
                model = make_model(family)
                run = self.our_training(self.save(model, family), samples, schedule)
                self.assert_tracks(run, self.reference_training(model, samples, schedule))
                loaded, problems = transformers.AutoModelForCausalLM.from_pretrained(
                    run.folder / "model", output_loading_info=True
                )
                self.assertFalse(any(problems.values()), problems)
                self.assert_same_logits(loaded, model, samples)
                written = json.loads((run.folder / "model" / "config.json").read_text())
                self.assertEqual(written["rope_theta"], model.config.rope_parameters["rope_theta"])

    def test_lora_tracks_peft_and_both_of_its_forms_load(self):
        self.require_peers()
        import peft

        samples = random_samples([31, 90, 8, 128, 47, 64, 20, 5, 77, 33], VOCABULARY_SIZE)
        for family, targets in (("qwen3", []), ("qwen2.5", ["--lora-targets", "v_proj,up_proj"])):
            with self.subTest(family):
                base = make_model(family)
                words = [self.save(base, family), samples, "cosine", "--lora-rank", 3, *targets]
                run = self.our_training(*words)
                adapter = run.folder / "model"
                model = peft.PeftModel.from_pretrained(base, adapter, is_trainable=True)
                start = load_file(state_file(run, 1))  # the warm-up's first step has a rate of zero
                with torch.no_grad():
                    for name, parameter in model.base_model.model.named_parameters():
                        if parameter.requires_grad:
                            parameter.copy_(start[name.replace(".default", "") + ":weight:0"])
                self.assert_tracks(run, self.reference_training(model, samples, "cosine"))
                loaded = peft.AutoPeftModelForCausalLM.from_pretrained(adapter)
                self.assert_same_logits(loaded, model, samples)
                merged = self.our_training(*words, "--merge").folder / "model"
                loaded = transformers.AutoModelForCausalLM.from_pretrained(merged)
                self.assert_same_logits(loaded, model, samples)
