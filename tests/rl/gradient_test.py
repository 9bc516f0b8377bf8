"""GRPO's log-probabilities, loss and gradient, against PyTorch's autograd on the same episodes."""

import unittest

from generating import END, text_of
from reinforcing import ReinforcingTest, episodes_of, rows_of
from training import read_fp32_tensors, relative_error, state_file, steps_of
from wordle import said_by

CLIP, KL_WEIGHT = 0.2, 0.3

# With these, Adam's first moment is the last step's gradient.
PLAIN = ["--beta1", "0", "--clip-norm", "0", "--log-episodes", "1", "--lr", "0.01"]


def log_probabilities(model, ids):
    import torch

    ids = torch.tensor(ids)
    logits = model(ids[None, :-1]).logits[0]
    return logits.log_softmax(-1).gather(1, ids[1:, None])[:, 0]


def differentiate(policy, reference, episodes):
    """The loss, the share of clipped tokens, and the largest gap to the drawn probabilities."""
    import torch

    losses, clipped, gaps = [], [], []
    for episode in episodes:
        group = torch.tensor(
            [each["reward"] for each in episodes if each["task"] == episode["task"]]
        )
        advantage = (episode["reward"] - group.mean()) / (group.std() + 1e-6) * (group.std() > 0)
        for sequence in episode["sequences"]:
            listed = sequence["log_probabilities"][1:]
            generated = torch.tensor([each is not None for each in listed])
            drawn = torch.tensor([each for each in listed if each is not None])
            now = log_probabilities(policy, sequence["ids"])[generated]
            ratio = (now - drawn).exp()
            bounded = ratio.clamp(1 - CLIP, 1 + CLIP)
            losses.append(-torch.minimum(ratio * advantage, bounded * advantage))
            if reference is not None:
                gap = log_probabilities(reference, sequence["ids"])[generated].detach() - now
                losses[-1] = losses[-1] + KL_WEIGHT * (gap.exp() - gap - 1)
            clipped.append(bounded * advantage < ratio * advantage)
            gaps.append((now - drawn).abs().max().item())
    loss = torch.cat(losses).mean()
    loss.backward()
    return loss.item(), torch.cat(clipped).float().mean().item(), max(gaps)


class Gradient(ReinforcingTest):
    def load(self, folder):
        self.require_peers()
        import torch
        from transformers import AutoModelForCausalLM

        torch.set_num_threads(1)
        return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    def assert_same_gradient(self, run, step, policy):
        state = read_fp32_tensors(state_file(run, step))
        for name, parameter in policy.named_parameters():
            ours = next(state[key] for key in state if key.startswith(f"{name}:first_moment:"))
            self.assertLess(relative_error(ours, parameter.grad.flatten().tolist()), 1e-4, name)

    def test_on_policy_in_several_passes(self):
        policy = self.load(self.model)
        run = self.rl(*PLAIN, "--steps", "1", "--micro-batch-tokens", "256")
        loss, clipped, gap = differentiate(policy, None, episodes_of(run, 1))
        self.assertGreater(steps_of(run)[0]["tokens"], 3 * 256)
        self.assertLess(gap, 1e-4)
        self.assertLess(run.value("rl.log_probability_gap"), 1e-5)
        self.assertEqual(clipped, 0)
        self.assertAlmostEqual(steps_of(run)[0]["loss"], loss, delta=1e-5)
        self.assert_same_gradient(run, 1, policy)

    def test_off_policy_with_clipping_and_a_reference(self):
        reference = self.load(self.model)
        words = [*PLAIN, "--steps-per-rollout", "2", "--kl", KL_WEIGHT]
        policy = self.load(self.rl(*words, "--steps", "1").folder / "model")
        run = self.rl(*words, "--steps", "2")
        loss, clipped, _ = differentiate(policy, reference, episodes_of(run, 2))
        self.assertGreater(clipped, 0.05)
        self.assertAlmostEqual(rows_of(run)[1]["clipped"], clipped, delta=1e-6)
        self.assertAlmostEqual(steps_of(run)[1]["loss"], loss, delta=1e-5)
        self.assert_same_gradient(run, 2, policy)

    def test_the_loss_falls_on_each_generated_token_once_and_on_no_other(self):
        run = self.rl(*PLAIN, "--steps", "1", "--groups", "12")
        episodes = episodes_of(run, 1)
        count = 0
        for episode in episodes:
            replies = []
            for sequence in episode["sequences"]:
                was_generated = False
                for token, odds in zip(sequence["ids"], sequence["log_probabilities"], strict=True):
                    if odds is not None:
                        replies += [] if was_generated else [[]]
                        replies[-1].append(token)
                    was_generated = odds is not None
            self.assertEqual(list(map(text_of, replies)), said_by("assistant", episode))
            self.assertTrue(all(len(reply) == 3 or reply[-1] == END for reply in replies))
            count += sum(map(len, replies))
        self.assertEqual(steps_of(run)[0]["supervised_tokens"], count)

        # A reply that is not UTF-8 reads back as other tokens, and so ends its sequence.
        shapes = {(len(said_by("assistant", each)), len(each["sequences"])) for each in episodes}
        self.assertLessEqual({(2, 1), (2, 2)}, shapes)


if __name__ == "__main__":
    unittest.main()
