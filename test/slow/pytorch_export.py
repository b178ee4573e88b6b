"""Tests contrib/graphs/dtf_torch.py on small modules. Usage: pytorch_export.py [CLASS[.TEST]...]"""

import collections
import copy
import json
import os
import random
import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import safetensors.torch
import torch
import transformers
from pytorch_common import copy_of_state, predict, train_dtf, train_torch
from torch import nn
from torch.nn import functional

# isort: split
import dtf_torch

SENTENCES = ["batch", "length"]


def classify(net, x, label):
    logits = net(x)
    return functional.cross_entropy(logits, label), logits


def rows(count):
    return {"x": torch.randn(count, 4) + 2, "label": torch.randint(3, (count,))}


def normed():
    return nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, 3), nn.BatchNorm1d(3))


def bert(**options):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.BertConfig(vocab_size=20, max_position_embeddings=6, num_labels=3, **sizes, **options)
    return transformers.BertForSequenceClassification(config).eval()


def tokens(count):
    mask = (torch.arange(6) < torch.randint(2, 7, (count, 1))).long()
    return {"input_ids": torch.randint(1, 20, (count, 6)) * mask, "attention_mask": mask}


def ports(values):
    return {each.name: [dim.dim_param or dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in values}


def untrained():
    return json.loads({each.key: each.value for each in onnx.load("m.onnx").metadata_props}["dtf.untrained"])


class Case(unittest.TestCase):
    def setUp(self):
        os.chdir(self.enterContext(tempfile.TemporaryDirectory()))
        self.addCleanup(os.chdir, "/")
        self.heard = self.enterContext(warnings.catch_warnings(record=True))
        warnings.simplefilter("always")
        torch.manual_seed(0)

    def export(self, net, *arguments, **options):
        dtf_torch.export(net, *arguments, "m.onnx", **options)
        return onnx.load("m.onnx").graph

    def assert_state(self, net, state):
        torch.testing.assert_close(dict(net.state_dict()), state, rtol=0, atol=0)

    def assert_trains_alike(self, net, examples, forward=classify, **options):
        """Three steps, with weight decay, so that a tensor which is wrongly taken as trained shows."""
        self.export(net, {name: values[:3] for name, values in examples.items()}, forward=forward, **options)
        settings = {"type": "adamw", "learning_rate": 0.02, "weight_decay": 0.5, "epsilon": 1e-3}
        losses = train_dtf("m.onnx", examples, 6, settings, "--export", "out.safetensors")
        loaded = copy.deepcopy(net)
        optimizer = torch.optim.AdamW(net.parameters(), 0.02, weight_decay=0.5, eps=1e-3)
        if not net.training:
            net.train()
        expected = train_torch(lambda **batch: forward(net, **batch)[0], examples, 6, optimizer)
        np.testing.assert_allclose(losses, expected, rtol=1e-4)
        dtf_torch.load(loaded, "out.safetensors")
        for name, value in net.state_dict().items():
            if "num_batches" not in name:
                np.testing.assert_allclose(loaded.state_dict()[name], value, atol=1e-4, err_msg=name)


class Faithful(Case):
    def test_the_module_and_the_generators_are_left_alone_and_the_file_has_its_values(self):
        def forward(net, x, label):
            net.calls += 1
            net.seen = net.seen + 1
            random.random(), np.random.rand()
            return classify(net, functional.dropout(x), label)

        net, examples = normed().eval(), rows(4)
        net[4].train()
        net.calls = 0
        net.register_buffer("seen", torch.zeros(()))
        state, modes = copy_of_state(net), [each.training for each in net.modules()]
        generators = lambda: (torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state()[1:3]))  # noqa: E731
        before = generators()
        graph = self.export(net, examples, forward=forward)
        self.assertEqual(generators(), before)
        self.assertEqual(([each.training for each in net.modules()], net.calls), (modes, 0))
        self.assert_state(net, state)
        stored = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in graph.initializer}
        wanted = {name: value for name, value in state.items() if name != "seen" and "num_batches" not in name}
        torch.testing.assert_close(stored, wanted, rtol=0, atol=0)
        onnx.checker.check_model("m.onnx", full_check=True)
        self.assertEqual(
            [str(each.message) for each in self.heard],
            ["the forward pass changes seen, and dtf will not do the same"],
        )

    def test_a_module_in_eval_mode_is_trained(self):
        self.assert_trains_alike(normed().eval(), rows(18))

    def test_a_frozen_batch_norm_stays_so(self):
        net = normed()
        net[1].eval().requires_grad_(False)
        self.assert_trains_alike(net, rows(18))
        self.assertEqual(self.heard, [])

    def test_a_whole_part_in_eval_mode_is_pointed_out(self):
        with self.assertWarnsRegex(UserWarning, "eval mode.*: 0; "):
            self.export(nn.Sequential(nn.Sequential(normed()).eval(), nn.Linear(3, 3)), torch.randn(2, 4))

    def test_a_cumulative_average_is_pointed_out(self):
        with self.assertWarnsRegex(UserWarning, "changes running_mean, running_var,"):
            self.export(nn.BatchNorm1d(4, momentum=None), torch.randn(2, 4))

    def test_what_gets_no_gradient_is_marked(self):
        def forward(net, x, label):
            with torch.no_grad():
                x = net["quiet"](x * net.weight_of_x)
            return classify(net["last"], net["frozen"](net["cut"](x).detach() + net.place), label)

        net = nn.ModuleDict({name: nn.Linear(4, 4, bias=False) for name in ["quiet", "cut", "frozen", "last"]})
        net["frozen"].requires_grad_(False)
        net.place = nn.Parameter(torch.randn(4))
        net.register_buffer("weight_of_x", torch.rand(4))
        self.assert_trains_alike(net, rows(18), forward)
        self.assertCountEqual(untrained(), ["quiet.weight", "cut.weight", "frozen.weight", "weight_of_x"])
        self.assertEqual([each.domain for each in onnx.load("m.onnx").opset_import], [""])

    def test_a_detach_stops_the_gradient(self):
        def forward(net, x, label):
            logits = net(x)
            return (functional.cross_entropy(logits * logits.detach().sigmoid(), label),)

        self.assert_trains_alike(normed(), rows(18), forward)

    def test_equal_weights_stay_apart_and_tied_ones_together(self):
        net = nn.Sequential(*(layer for _ in range(3) for layer in (nn.Linear(4, 4), nn.Tanh())))
        net[2].load_state_dict(net[0].state_dict())
        net[4].weight = net[0].weight
        self.assert_trains_alike(net, rows(18))

    def test_a_transformer_at_another_length(self):
        def forward(net, input_ids, attention_mask, labels):
            return net(input_ids[:, :5], attention_mask[:, :5], labels=labels, return_dict=False)

        net = bert(hidden_dropout_prob=0, attention_probs_dropout_prob=0)
        examples = {**tokens(18), "labels": torch.randint(3, (18,))}
        self.assert_trains_alike(net, examples, forward, axes=dict.fromkeys(tokens(1), SENTENCES))

    def test_attention_drops_out_in_training_only(self):
        def forward(net, x):
            y = net(x)[:, None]
            y = functional.scaled_dot_product_attention(y, y, y, dropout_p=0.5)
            return y.square().mean(), y

        net, examples = nn.Linear(4, 4), {"x": torch.randn(1, 5, 4).repeat(12, 1, 1)}
        self.export(net, examples, forward=forward)
        self.assertEqual(len(set(train_dtf("m.onnx", examples, 4, {"type": "sgd", "learning_rate": 1e-30}))), 3)
        y = net(examples["x"])[:, None].detach()
        found = predict({"model": "m.onnx"}, "output", examples)
        np.testing.assert_allclose(found, functional.scaled_dot_product_attention(y, y, y), atol=1e-5)

    def test_torchs_own_attention_at_another_length(self):
        net, x = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval(), torch.randn(5, 9, 8)
        self.export(net, x[:3, :4], axes={"src": SENTENCES})
        np.testing.assert_allclose(predict({"model": "m.onnx"}, "output", {"src": x}), net(x).detach(), atol=1e-5)

    def test_unflatten(self):
        def forward(net, x):
            return net(x.unflatten(1, (2, -1))).flatten(0, 1).unflatten(0, (x.shape[0], 2))

        net, x = nn.InstanceNorm1d(2, affine=True), torch.randn(5, 6)
        self.export(net, x[:3], forward=forward)
        np.testing.assert_allclose(
            predict({"model": "m.onnx"}, "output", {"x": x}), forward(net, x).detach(), atol=1e-5
        )

    def test_whole_channels_drop_out(self):
        def forward(net, x):
            y = functional.dropout2d(net(x), 0.75)
            spread = (y.amax((2, 3)) - y.amin((2, 3))).sum() + (y * (y - 4)).abs().sum()
            return y.mean() + 1000 * spread, y

        examples = {"x": torch.ones(600, 20, 2, 3)}
        self.export(nn.PReLU(), examples["x"][:2], forward=forward)
        losses = train_dtf("m.onnx", examples, 200, {"type": "sgd", "learning_rate": 1e-30})
        np.testing.assert_allclose(losses, 1, atol=0.1)
        self.assertEqual(len(set(losses)), 3)
        np.testing.assert_array_equal(predict({"model": "m.onnx"}, "output", examples), examples["x"])

    def test_embedding_bags_with_weights_and_padding(self):
        def forward(net, ids, weights, label):
            pooled = [bag(ids, per_sample_weights=weights if bag.mode == "sum" else None) for bag in net]
            return classify(sum, pooled, label)

        kinds = ("sum", None), ("mean", None), ("max", None), ("sum", 1), ("mean", 0), ("mean", -1)
        net = nn.ModuleList(nn.EmbeddingBag(4, 3, mode=mode, padding_idx=padding) for mode, padding in kinds)
        examples = {"ids": torch.randint(4, (18, 2)), "weights": torch.rand(18, 2), "label": torch.randint(3, (18,))}
        self.assert_trains_alike(net, examples, forward, axes={"ids": SENTENCES, "weights": SENTENCES})

    def test_packed_sequences_of_any_lengths_after_an_export_at_the_full_one(self):
        def forward(net, ids, label):
            lengths = (ids != 0).sum(1)
            packed = nn.utils.rnn.pack_padded_sequence(
                net[0](ids), lengths, True, enforce_sorted=torch.jit.is_tracing()
            )
            steps, (last, _) = net[1](packed)
            steps = nn.utils.rnn.pad_packed_sequence(steps, True)[0]
            return classify(net[2], steps.sum(1)[:, 2:6] + last.sum(0), label)

        net = nn.ModuleList([nn.Embedding(20, 3), nn.LSTM(3, 4, batch_first=True, bidirectional=True), nn.Linear(4, 3)])
        ids = tokens(18)["input_ids"]
        ids[:3] = torch.randint(1, 20, (3, 6))
        self.assert_trains_alike(net, {"ids": ids, "label": torch.randint(3, (18,))}, forward, axes={"ids": SENTENCES})

    def test_bfloat16_weights(self):
        net = nn.Linear(4, 3).bfloat16()
        self.export(net, torch.randn(2, 4).bfloat16())
        predict({"model": "m.onnx"}, "output", {"input": torch.randn(2, 4)}, "--export", "out.safetensors")
        for path in "m.onnx", "out.safetensors":
            other = nn.Linear(4, 3).bfloat16()
            dtf_torch.load(other, path)
            self.assert_state(other, copy_of_state(net))

    def test_weights_in_a_file_of_their_own(self):
        net, x = nn.Sequential(nn.Linear(4, 100), nn.Linear(100, 3)), torch.randn(5, 4)
        with mock.patch.object(dtf_torch, "MOST_BYTES_INSIDE", 100):
            self.export(net, x)
        self.assertCountEqual(os.listdir(), ["m.onnx", "m.onnx.data"])
        found = predict({"model": "m.onnx"}, "output", {"input": x})
        np.testing.assert_allclose(found, net(x).detach(), atol=1e-5)


class Names(Case):
    def test_of_arguments_and_results(self):
        x, pair = torch.randn(1, 4), collections.namedtuple("pair", "low high")
        for forward, options, names in [
            (None, {}, ["output"]),
            (lambda net, input: (net(input), net(input).sum()), {}, ["output", "loss"]),
            (lambda net, input: [net(input), -net(input)], {}, ["output_0", "output_1"]),
            (lambda net, input: [net(input), -net(input)], {"outputs": ["y"]}, ["y"]),
            (lambda net, input: pair(net(input), input), {}, ["low", "high"]),
            (lambda net, input: {"a": (net(input), input), "b": None}, {}, ["a_0", "a_1"]),
            (lambda net, input: {"a": input, "b": net(input)}, {"outputs": ["b"]}, ["b"]),
        ]:
            graph = self.export(nn.Linear(4, 4), x, forward=forward, **options)
            self.assertEqual(ports(graph.input), {"input": ["batch", 4]})
            self.assertEqual(ports(graph.output), {name: [] if name == "loss" else ["batch", 4] for name in names})

    def test_of_a_language_model_whose_labels_are_its_input(self):
        sizes = {"vocab_size": 20, "n_positions": 6, "n_embd": 8, "n_layer": 1, "n_head": 2}
        net = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=1, eos_token_id=1)).eval()
        examples = transformers.BatchEncoding(tokens(6))
        examples["labels"] = examples["input_ids"]
        axes = dict.fromkeys(examples, SENTENCES)
        graph = self.export(net, {**examples, "use_cache": False}, axes=axes)
        self.assertEqual(ports(graph.input), axes)
        self.assertEqual(ports(graph.output), {"loss": [], "logits": [*SENTENCES, 20]})
        self.assertEqual([each.name for each in graph.initializer], [name for name, _ in net.named_parameters()])
        self.assertIn("labels", {name for node in graph.node for name in node.input})

    def test_an_input_without_the_batch(self):
        examples = (torch.randn(3, 4), torch.randn(4), torch.tensor(2.0))
        graph = self.export(nn.Linear(4, 4), examples, forward=lambda net, x, y, z: net(x) + y * z, axes={"y": []})
        self.assertEqual(ports(graph.input), {"x": ["batch", 4], "y": [4], "z": []})


class Refusals(Case):
    def refuses(self, message, examples, forward=None, **options):
        net = normed().eval()
        state = copy_of_state(net)
        Path("m.onnx").write_text("older")
        with self.assertRaisesRegex(ValueError, message):
            dtf_torch.export(net, examples, "m.onnx", forward=forward, **options)
        self.assert_state(net, state)
        self.assertFalse(net.training)
        self.assertEqual((os.listdir(), Path("m.onnx").read_text()), (["m.onnx"], "older"))

    def test_a_baked_batch(self):
        x = torch.randn(4, 4)
        self.refuses(r'"batch" at 3 in place of 4.*pytorch_export.py:\d+', x, lambda net, x: net(x).sum() / len(x))
        self.refuses(r'"batch" at 3 in place of 4.*differs', x, lambda net, x: net(x).view(int(x.shape[0]), -1))
        self.refuses(r'"batch" at 3 in place of 4.*differs', x, lambda net, x: sum(row for row in net(x)))
        self.refuses(r'"batch" at 3 in place of 4.*fails with', x, lambda net, x: net(x).view(4, 3))
        self.refuses(r'"batch" at 3 in place of 2', x[:1], lambda net, x: net(x).sum() / len(x))
        self.export(normed(), x, forward=lambda net, x: net(x).view(x.shape[0], -1).sum() / x.shape[0])

    def test_a_baked_length(self):
        def forward(net, x):
            return net(x.sum(1) / int(x.shape[1]))

        self.refuses('with "length" at 4 in place of 5, the', torch.randn(3, 5, 4), forward, axes={"x": SENTENCES})
        self.export(normed(), torch.randn(3, 5, 4), forward=forward)

    def test_a_baked_draw(self):
        self.refuses("random choice", torch.randn(4, 4), lambda net, x: net(x) * random.random())

    def test_wrong_arguments(self):
        x = torch.randn(4, 4)
        self.refuses("names y, but the inputs are input", x, axes={"y": ["batch"]})
        self.refuses("a list of at most 2 names", x, axes={"input": {0: "batch"}})
        self.refuses('"batch" is 4 in an earlier input, but 2 on axis 0 of "y"', (x, x[:2]), lambda net, x, y: net(x))
        self.refuses('"input" is a list, and would become a constant', ([x, x],))
        self.refuses('"input" is a ndarray', x.numpy())
        self.refuses("is empty", x[:0])
        self.refuses("no output z; it has y", x, lambda net, x: {"y": net(x)}, outputs=["z"])
        self.refuses('named "x"', x, lambda net, x: {"x": net(x)})
        self.refuses("gave no tensor", x, lambda net, x: None)


class Loading(Case):
    def save(self, state):
        safetensors.torch.save_file({name: value.clone() for name, value in state.items()}, "s.safetensors")

    def test_both_exports_with_a_prefix_a_head_and_averages(self):
        net, examples = normed(), rows(12)
        self.export(net, examples["x"], forward=lambda net, x: net(x))
        nodes = [
            {"name": "label", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
            {"name": "shift", "op": "Variable", "shape": [3]},
            {"name": "logits", "op": "BiasAdd", "inputs": ["net/output", "shift"]},
            {"name": "net/x", "op": "Identity", "inputs": ["x"]},
            {"name": "x", "op": "Placeholder", "shape": [-1, 4]},
            {"name": "losses", "op": "SparseSoftmaxCrossEntropy", "inputs": ["logits", "label"]},
            {"name": "loss", "op": "Mean", "inputs": ["losses"]},
        ]
        for path in "out.onnx", "out.safetensors":
            model, sgd = {"path": "m.onnx", "prefix": "net/"}, {"type": "sgd", "learning_rate": 0.5}
            flags = "--export", path, "--set", "train.ema_decay=0.5"
            train_dtf(model, examples, 4, sgd, *flags, nodes=nodes, outputs=["net/output"])
        served = onnxruntime.InferenceSession("out.onnx").run(None, {"x": examples["x"].numpy()})[0]
        dtf_torch.load(net, "out.onnx", prefix="net/")
        np.testing.assert_allclose(net.eval()(examples["x"]).detach(), served, atol=1e-5)
        averaged = copy_of_state(net)
        dtf_torch.load(net, "out.safetensors", prefix="net/")
        self.assertFalse(torch.equal(net[0].weight, averaged["0.weight"]))
        dtf_torch.load(net, "out.safetensors", prefix="net/", averages=True)
        self.assert_state(net, averaged)
        with self.assertRaisesRegex(ValueError, "no moving averages"):
            dtf_torch.load(net, "out.onnx", prefix="net/", averages=True)

    def test_a_mismatch_is_told_whole_and_changes_nothing(self):
        net = normed()
        before, state = copy_of_state(net), copy_of_state(normed())
        del state["0.bias"], state["1.running_var"]
        self.save(state | {"head": torch.ones(1), "3.bias": torch.ones(1)})
        message = r"file lacks: 0.bias, 1.running_var\n.*module lacks: head\n.*3.bias \(\[1\] in the file, \[3\] in"
        with self.assertRaisesRegex(ValueError, message):
            dtf_torch.load(net, "s.safetensors")
        with self.assertRaisesRegex(ValueError, "nothing of"):
            dtf_torch.load(net, "s.safetensors", skip="*")
        self.assert_state(net, before)
        dtf_torch.load(net, "s.safetensors", skip=["?.bias", "head", "1.running_var"])
        self.assert_state(net, before | {name: state[name] for name in ["0.weight", "3.weight"]})

    def test_any_name_of_a_tied_weight(self):
        net, ones = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)), torch.ones(2, 2)
        net[1].weight = net[0].weight
        self.save({"1.weight": ones})
        dtf_torch.load(net, "s.safetensors")
        self.assert_state(net, {"0.weight": ones, "1.weight": ones})
        self.assertIs(net[0].weight, net[1].weight)
        self.save({"0.weight": ones, "1.weight": -ones})
        with self.assertRaisesRegex(ValueError, "different in the file: 0.weight = 1.weight"):
            dtf_torch.load(net, "s.safetensors")


class Large(Case):
    def test_over_2_gb_there_and_back(self):
        net = nn.Sequential(nn.Embedding(2_200_000, 256, _weight=torch.zeros(2_200_000, 256)), nn.Linear(256, 3))
        ids = torch.tensor([0, 1_000_000, 2_199_999])
        net[0].weight.data[ids] = torch.randn(3, 256)
        expected = net(ids).detach()
        dtf_torch.export(net, ids, "m.onnx")
        found = predict({"model": "m.onnx"}, "output", {"input": ids}, "--export", "out.onnx")
        np.testing.assert_allclose(found, expected, atol=1e-5)
        net[0].weight.data[ids] = 0
        dtf_torch.load(net, "out.onnx")
        self.assertTrue(torch.equal(net(ids), expected))


if __name__ == "__main__":
    unittest.main()
