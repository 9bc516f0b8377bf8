"""A projector between BertModel and a small Qwen3, against PyTorch. For any device."""

import json
import random

from parity import error_of, make_model, torch
from training import TrainingTest, steps_of

if torch is not None:
    import transformers
    from safetensors.torch import load_file, save_file
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

ALPHABET = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "N", "A", "C", "G", "T"]
MOST_CHARACTERS = 150
TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
INSTRUCTION = "What is it?"
ONE_STEP = ["--max-length", 256, "--batch-tokens", 4096]


def random_rows(lengths, seed=0):
    """In both cases, with U where the encoder has T, and with a letter that it lacks."""
    draw = random.Random(seed)
    kinds = ["tRNA", "5S ribosomal RNA", "microRNA précurseur", "hammerhead ribozyme"]
    return [
        {"sequence": "".join(draw.choices("ACGUACGUacguNR", k=length)), "annotation": kind}
        for length, kind in zip(lengths, draw.choices(kinds, k=len(lengths)), strict=True)
    ]


def make_tokenizer():
    """A token a byte."""
    pieces = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|user|>", "<|assistant|>", "<|end|>", "<|eos|>"])
    return tokenizer


def make_bert():
    """Under a head, as published encoders are."""
    config = transformers.BertConfig(
        vocab_size=len(ALPHABET),
        hidden_size=64,
        intermediate_size=136,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=MOST_CHARACTERS + 2,
        initializer_range=0.15,
    )
    torch.manual_seed(2)
    model = transformers.BertForMaskedLM(config).eval()
    with torch.no_grad():  # norms of one and biases of zero would hide their own mistakes
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter += 0.2 * torch.randn_like(parameter)
    return model


class Reference:
    """Each sample alone, so that nothing here knows of packing."""

    def __init__(self, device):
        self.device = device
        self.tokenizer = make_tokenizer()
        self.bert = make_bert().requires_grad_(False).to(device)
        self.decoder = make_model("qwen3").requires_grad_(False).to(device)
        self.frame = ("<|user|>", f"\n{INSTRUCTION}<|end|>\n<|assistant|>", "<|end|>")
        self.weights = {}

    def load_projector(self, folder):
        self.weights = load_file(folder / "model.safetensors", device=self.device)
        for weight in self.weights.values():
            weight.requires_grad_()

    def ids(self, text):
        return torch.tensor(self.tokenizer.encode(text).ids, dtype=torch.long, device=self.device)

    def layer(self, number, states):
        weight, bias = (
            self.weights[f"projector.linear_{number}.{key}"] for key in ("weight", "bias")
        )
        return torch.nn.functional.linear(states, weight, bias)

    def prompt(self, sequence):
        letters = sequence.upper().replace("U", "T")[:MOST_CHARACTERS]
        tokens = ["[CLS]", *(one if one in ALPHABET else "[UNK]" for one in letters), "[SEP]"]
        ids = torch.tensor([[ALPHABET.index(token) for token in tokens]], device=self.device)
        rows = self.layer(1, self.bert.bert(ids).last_hidden_state[0])
        if len(self.weights) > 2:
            rows = self.layer(2, torch.nn.functional.gelu(rows))
        embed = self.decoder.get_input_embeddings()
        return torch.cat([embed(self.ids(self.frame[0])), rows, embed(self.ids(self.frame[1]))])

    def loss(self, rows, is_bf16=False):
        total, count = 0, 0
        for row in rows:
            target = self.ids(row["annotation"] + self.frame[2])
            with torch.autocast(self.device, torch.bfloat16, enabled=is_bf16):
                answer = self.decoder.get_input_embeddings()(target[:-1])
                embeddings = torch.cat([self.prompt(row["sequence"]), answer])
                logits = self.decoder(inputs_embeds=embeddings[None], use_cache=False).logits
            last = logits[0, -len(target) :].float()
            total += torch.nn.functional.cross_entropy(last, target, reduction="sum")
            count += len(target)
        return total / count

    def results(self, rows, is_bf16=False):
        loss = self.loss(rows, is_bf16)
        gradients = torch.autograd.grad(loss, list(self.weights.values()))
        results = dict(zip(self.weights, gradients, strict=True)) | {"loss": loss.detach()}
        return {name: values.cpu() for name, values in results.items()}

    def greedy(self, sequence, most_tokens):
        with torch.no_grad():
            output = self.decoder.generate(
                inputs_embeds=self.prompt(sequence)[None],
                do_sample=False,
                max_new_tokens=most_tokens,
                eos_token_id=self.ids(self.frame[2] + "<|eos|>").tolist(),
                output_logits=True,
                return_dict_in_generate=True,
            )
        ids = output.sequences[0].tolist()
        scores = torch.cat(output.logits).log_softmax(-1)
        return ids, [float(row[token]) for row, token in zip(scores, ids, strict=True)]


class ProjectorTest(TrainingTest):
    def setUp(self):
        super().setUp()
        self.require_peers()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.reference = Reference(self.device)
        self.reference.bert.save_pretrained(self.folder / "bert")
        self.write("bert/vocab.txt", "\n".join(ALPHABET) + "\n")
        self.reference.decoder.save_pretrained(self.folder / "qwen")
        self.reference.tokenizer.save(str(self.folder / "qwen" / "tokenizer.json"))
        self.write("qwen/tokenizer_config.json", json.dumps({"eos_token": "<|eos|>"}))
        self.write("qwen/chat_template.jinja", TEMPLATE)

    def job(self, rows, *words, precision="fp32"):
        words += ("--model", "qwen", "--train", "projector", "--encoder", "bert")
        words += ("--data", self.data_file(rows), "--instruction", INSTRUCTION)
        return [*words, "--precision", precision]

    def start_reference(self, job):
        """At a rate of zero, the projector that is saved is the one that a run starts from."""
        run = self.sft(*job, "--steps", 1, "--lr", 0)
        self.reference.load_projector(run.folder / "model")

    def our_results(self, job):
        step, gradients = self.differentiate(*job)
        results = {name: torch.tensor(values) for name, values in gradients.items()}
        return results | {"loss": torch.tensor(step["loss"])}

    def assert_matches(self, rows, *words):
        job = self.job(rows, *ONE_STEP, *words)
        self.start_reference(job)
        ours, theirs = self.our_results(job), self.reference.results(rows)
        self.assertEqual(ours.keys(), theirs.keys())
        errors = {name: error_of(ours[name], theirs[name]) for name in theirs}
        print(f"{' '.join(map(str, words))}: worst fp32 error {max(errors.values()):.1e}")
        self.assertEqual([name for name in errors if not errors[name] < 1e-4], [], errors)


class ProjectorCases:
    """Mixed into a ProjectorTest."""

    def test_loss_and_gradients_match_in_fp32(self):
        rows = random_rows([131, 1, 64, 17, 200, 30])  # the fifth is cut to the encoder's length
        self.assert_matches(rows, "--projector-type", "linear")
        self.assert_matches(rows, "--projector-type", "mlp", "--recompute", "selective")
        self.assert_matches(
            rows, "--projector-type", "mlp", "--micro-batch-tokens", 200, "--recompute", "full"
        )

    def test_a_model_without_a_template_and_an_encoder_with_old_names_match(self):
        (self.folder / "qwen" / "chat_template.jinja").unlink()
        self.reference.frame = ("", INSTRUCTION, "<|eos|>")
        old = {
            name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): values
            for name, values in self.reference.bert.bert.state_dict().items()
        }
        save_file(old, self.folder / "bert" / "model.safetensors")
        (self.folder / "bert" / "vocab.txt").unlink()
        vocabulary = {token: index for index, token in enumerate(ALPHABET)}
        Tokenizer(models.WordPiece(vocabulary)).save(str(self.folder / "bert" / "tokenizer.json"))
        self.assert_matches(random_rows([40, 9]))

    def test_bf16_is_at_most_twice_as_wrong_as_autocast(self):
        squares = {}
        for seed in range(3):
            rows = random_rows([131, 5, 64, 30], seed)
            job = self.job(rows, *ONE_STEP, "--projector-type", "mlp", precision="bf16")
            if seed == 0:
                self.start_reference(job)
            exact = self.reference.results(rows)
            sides = [self.our_results(job), self.reference.results(rows, is_bf16=True)]
            for name in self.reference.weights:
                errors = torch.tensor([error_of(side[name], exact[name]) for side in sides])
                squares[name] = squares.get(name, 0) + errors**2
        ratios = {name: float(sums[0] / sums[1]) ** 0.5 for name, sums in squares.items()}
        print(f"bf16: worst ratio {max(ratios.values()):.2f}")
        self.assertEqual([name for name in ratios if not ratios[name] <= 2], [], ratios)

    def test_ten_steps_track_and_the_saved_projector_is_the_trained_one(self):
        rows, held_out = random_rows([31, 90, 8, 47]), random_rows([20, 55], seed=1)
        job = self.job(rows, *ONE_STEP, "--adam-epsilon", 1e-6, "--clip-norm", 0)
        self.start_reference(job)
        run = self.sft(*job, "--steps", 10, "--eval-data", self.data_file(held_out, "held.jsonl"))
        trained = self.reference.weights
        optimizer = torch.optim.Adam(trained.values(), lr=1e-3, eps=1e-6)
        for step in steps_of(run):
            loss = self.reference.loss(rows)
            self.assertAlmostEqual(step["loss"], loss.item(), delta=1e-4 * loss.item())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        self.reference.load_projector(run.folder / "model")
        for name, values in trained.items():
            self.assertLess(error_of(self.reference.weights[name].detach(), values.detach()), 1e-4)
        expected = self.reference.loss(held_out).item()
        self.assertAlmostEqual(run.value("eval.loss"), expected, delta=1e-4 * expected)

    def test_generation_is_pytorchs_greedy_output(self):
        rows = random_rows([31, 90, 1, 170, 12])
        job = self.job(rows, *ONE_STEP, "--projector-type", "mlp", "--steps", 5, "--lr", 1e-2)
        projector = self.sft(*job).folder / "model"
        self.reference.load_projector(projector)
        words = ["generate", "--projector", projector, "--max-new-tokens", 8]
        words += ["--device", self.device, "--precision", "fp32"]
        fasta = "".join(f">seq{index}\n{row['sequence']}\n" for index, row in enumerate(rows))
        small_steps = ["--max-num-batched-tokens", 48, "--max-num-seqs", 2]
        run = self.assay(*words, "--input", self.write("in.fasta", fasta), *small_steps, status=0)
        lines = (run.folder / "generations.jsonl").read_text().splitlines()
        answers = [json.loads(line) for line in lines]
        self.assertEqual([answer["id"] for answer in answers], [f"seq{n}" for n in range(5)])
        self.assertIn("1 of 5 inputs", " ".join(run.result["notes"]))
        for row, answer in zip(rows, answers, strict=True):
            ids, scores = self.reference.greedy(row["sequence"], 8)
            self.assertEqual(answer["token_ids"], ids)
            for ours, theirs in zip(answer["logprobs"], scores, strict=True):
                self.assertAlmostEqual(ours, theirs, delta=1e-4)
        self.assertGreater(len({tuple(answer["token_ids"]) for answer in answers}), 1)
        alone = self.assay(*words, "--prompt", rows[1]["sequence"], status=0)
        answer = json.loads((alone.folder / "generations.jsonl").read_text())
        self.assertEqual(answer["token_ids"], answers[1]["token_ids"])
