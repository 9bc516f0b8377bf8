"""The projector on the CPU, against PyTorch; and the encoders that would not compute as BERT."""

import json
import unittest

from parity import torch
from projector_cases import ALPHABET, ProjectorCases, ProjectorTest, random_rows


class ParityTest(ProjectorCases, ProjectorTest):
    pass


class EncoderFolderTest(ProjectorTest):
    def refusal(self):
        return self.sft(*self.job(random_rows([9])), status=2)

    def change_weights(self, change):
        from safetensors.torch import load_file, save_file

        path = self.folder / "bert" / "model.safetensors"
        weights = {name: values.clone() for name, values in load_file(path).items()}
        change(weights)
        save_file(weights, path)

    def test_a_config_that_is_not_berts_is_refused_by_name(self):
        config = json.loads((self.folder / "bert" / "config.json").read_text())
        for change, complaint in (
            ({"model_type": "rnafm"}, "--encoder rna-fm has the same sizes"),
            ({"model_type": "ernierna"}, "base-pairing bias"),
            ({"model_type": "roberta"}, "model_type is roberta"),
            ({"hidden_act": "gelu_new"}, "hidden_act"),
            ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
            ({"num_attention_heads": 3}, "multiple of num_attention_heads"),
            ({"num_hidden_layers": 1}, "encoder.layer.1"),
            ({"num_hidden_layers": 3}, "lack encoder.layer.2"),
            ({"intermediate_size": 128}, "is not 128 x 64"),
            ({"vocab_size": 8}, "has 10 tokens"),
        ):
            with self.subTest(change):
                self.write("bert/config.json", json.dumps(config | change))
                self.assert_refused(self.refusal(), complaint)

    def test_a_vocabulary_that_is_not_of_characters_is_refused(self):
        self.write("bert/vocab.txt", "\n".join([*ALPHABET[:-1], "ACG"]))
        self.assert_refused(self.refusal(), "'ACG'", "k-mers")
        self.write("bert/vocab.txt", "\n".join(ALPHABET[3:]))
        self.assert_refused(self.refusal(), "must have [CLS]")
        (self.folder / "bert" / "vocab.txt").unlink()
        self.assert_refused(self.refusal(), "no vocab.txt")

    def test_a_tensor_that_would_go_unused_is_refused(self):
        name = "bert.encoder.layer.0.attention.self.distance_embedding.weight"
        self.change_weights(lambda weights: weights.update({name: torch.ones(3, 32)}))
        self.assert_refused(self.refusal(), name)

    def test_other_weights_than_were_trained_with_are_refused(self):
        run = self.sft(*self.job(random_rows([9])), "--steps", 1)
        generate = ["generate", "--projector", run.folder / "model", "--prompt", "ACGU"]
        generate += ["--device", "cpu", "--max-new-tokens", 1]
        (self.folder / "bert").rename(self.folder / "moved")
        self.assert_refused(self.call(*generate), "--encoder")
        self.call(*generate, "--encoder", "moved", status=0)
        (self.folder / "moved").rename(self.folder / "bert")
        self.change_weights(lambda weights: weights["bert.embeddings.LayerNorm.bias"].add_(1))
        self.assert_refused(self.call(*generate), "was trained with")
        self.assert_refused(self.call("sft", "--resume", run.folder, "--steps", 2), "encoder")


if __name__ == "__main__":
    unittest.main()
