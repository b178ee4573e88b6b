"""Takes a PyTorch module to dtf, and dtf's result back. It needs torch and onnx, and safetensors to load that format.

    dtf_torch.export(model, {"input_ids": ids, "attention_mask": mask, "labels": labels}, "model.onnx")
    # dtf-run graph.json --export trained.safetensors
    dtf_torch.load(model, "trained.safetensors")

A variable has the name that the module's state_dict gives it, or the first of its names if it is tied.
"""

import contextlib
import fnmatch
import inspect
import io
import itertools
import json
import os
import random
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
import onnx
import torch
from torch.onnx import symbolic_opset11

OPSET = 20
MOST_BYTES_INSIDE = 1 << 30  # of weights in the file itself; protobuf ends at 2 GB, which constants count towards too
MOST_NAMES_SHOWN = 6
STOP_GRADIENT = ("dtf", "StopGradient")  # ONNX has no op for detach()
COUNTER = "num_batches_tracked"
MOVING_STATISTICS = ("running_mean", "running_var")

Axes = Mapping[str, Sequence[str | None]]
Tensors = dict[str, torch.Tensor]


def _listed(names: Iterable[str]) -> str:
    every = list(names)
    more = f" and {len(every) - MOST_NAMES_SHOWN} more" if len(every) > MOST_NAMES_SHOWN else ""
    return ", ".join(every[:MOST_NAMES_SHOWN]) + more


# --- The module


def _names_by_tensor(module: torch.nn.Module) -> list[tuple[list[str], torch.Tensor]]:
    """Each parameter and persistent buffer once, with all its names."""
    saved = {id(value) for value in module.state_dict(keep_vars=True).values()}
    buffers = [each for each in module.named_buffers(remove_duplicate=False) if id(each[1]) in saved]
    found: dict[int, tuple[list[str], torch.Tensor]] = {}
    for name, tensor in itertools.chain(module.named_parameters(remove_duplicate=False), buffers):
        found.setdefault(id(tensor), ([], tensor))[0].append(name)
    return list(found.values())


def _state_of(module: torch.nn.Module) -> Tensors:
    return {names[0]: tensor for names, tensor in _names_by_tensor(module)}


@contextlib.contextmanager
def _attributes_kept(module: torch.nn.Module) -> Iterator[None]:
    """Puts back each submodule's attributes, its mode among them, and its tables of tensors and children."""
    tables = [
        (table, dict(table))
        for each in module.modules()
        for table in (vars(each), each._parameters, each._buffers, each._modules)
    ]
    try:
        yield
    finally:
        for table, before in tables:
            table.clear()
            table.update(before)


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().contiguous().reshape(-1).view(torch.uint8)


@contextlib.contextmanager
def _values_kept(module: torch.nn.Module, changed: list[str]) -> Iterator[None]:
    """Puts back what running the module changes, and lists the tensors among that in `changed`."""

    def tensors() -> Tensors:
        return dict(itertools.chain(module.named_parameters(), module.named_buffers()))

    before = {name: (tensor, tensor.detach().to("cpu", copy=True)) for name, tensor in tensors().items()}
    with _attributes_kept(module):
        try:
            yield
        finally:
            after = tensors()
            for name, (tensor, values) in before.items():
                moved = not torch.equal(_bytes_of(tensor).cpu(), _bytes_of(values))
                if moved:
                    tensor.data.copy_(values)
                if moved or after.get(name) is not tensor:
                    changed.append(name)


@contextlib.contextmanager
def _generators_kept(module: torch.nn.Module) -> Iterator[None]:
    gpus = {tensor.device.index for tensor in module.parameters() if tensor.is_cuda}
    of_python, of_numpy = random.getstate(), numpy.random.get_state()
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        random.setstate(of_python)
        numpy.random.set_state(of_numpy)


def _enter_training(module: torch.nn.Module) -> None:
    if not module.training:
        module.train()
        return
    # A pretrained part of a new module comes in eval mode, and looks the same as one that was put so on purpose.
    resting: list[str] = []
    for name, each in module.named_modules():
        is_whole_part = next(each.children(), None) is not None and not any(inner.training for inner in each.modules())
        trains = is_whole_part and any(parameter.requires_grad for parameter in each.parameters())
        if trains and not name.startswith(tuple(f"{outer}." for outer in resting)):
            resting.append(name)
    if resting:
        warnings.warn(
            f"exported in eval mode, without dropout or batch statistics: {_listed(resting)}; "
            "if that is not meant, call train() on the module first",
            stacklevel=3,
        )


# --- Inputs and outputs


@dataclass
class _Call:
    """`function(*leading, *arguments)`, or the same with keywords. The arguments that are tensors are the inputs."""

    function: Callable[..., Any]
    leading: tuple[Any, ...]
    arguments: dict[str, Any]
    by_keyword: bool

    def inputs(self) -> Tensors:
        return {name: value for name, value in self.arguments.items() if isinstance(value, torch.Tensor)}

    def run(self, tensors: Iterable[torch.Tensor]) -> Any:
        arguments = self.arguments | dict(zip(self.inputs(), tensors, strict=True))
        if self.by_keyword:
            return self.function(*self.leading, **arguments)
        return self.function(*self.leading, *arguments.values())


def _leaves(name: str, value: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """The tensors in nested dicts and sequences. Anything else, such as a cache of keys and values, is passed over."""
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, Mapping) or hasattr(value, "_asdict"):
        for key, each in (value if isinstance(value, Mapping) else value._asdict()).items():
            yield from _leaves(f"{name}_{key}" if name else str(key), each)
    elif isinstance(value, tuple | list):
        for index, each in enumerate(value):
            yield from _leaves(f"{name}_{index}" if name else "", each)


def _call_of(module: torch.nn.Module, examples: Any, forward: Callable[..., Any] | None) -> _Call:
    leading = (module,) if forward else ()
    if isinstance(examples, Mapping):
        arguments = dict(examples)
    else:
        values = list(examples) if isinstance(examples, tuple | list) else [examples]
        parameters = list(inspect.signature(forward or module.forward).parameters.values())[len(leading) :]
        names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        arguments = {names[at] if at < len(names) else f"input_{at}": value for at, value in enumerate(values)}
    call = _Call(forward or module, leading, arguments, isinstance(examples, Mapping))
    for name, value in arguments.items():
        if isinstance(value, numpy.ndarray) or (name not in call.inputs() and any(_leaves(name, value))):
            raise ValueError(
                f'the input "{name}" is a {type(value).__name__}, and would become a constant: '
                "give each tensor as an input of its own, and put them together in forward="
            )
    if not call.inputs():
        raise ValueError("none of the example inputs is a tensor")
    return call


def _named_outputs(result: Any, names: Sequence[str] | None) -> Tensors:
    leaves = list(_leaves("", result))
    if not leaves:
        raise ValueError(f"the module gave no tensor, but a {type(result).__name__}")
    if names is not None and all(own for own, _ in leaves):
        named = dict(leaves)
        if unknown := [name for name in names if name not in named]:
            raise ValueError(f"the module has no output {_listed(unknown)}; it has {_listed(named)}")
        return {name: named[name] for name in names}
    if names is not None:
        if len(set(names)) != len(names) or len(names) > len(leaves):
            raise ValueError(f"outputs= must give different names to at most the module's {len(leaves)} outputs")
        return {name: tensor for name, (_, tensor) in zip(names, leaves, strict=False)}
    scalars = [at for at, (_, tensor) in enumerate(leaves) if tensor.dim() == 0 and tensor.is_floating_point()]
    if len(scalars) == 1 and not leaves[scalars[0]][0] and "loss" not in dict(leaves):
        leaves[scalars[0]] = ("loss", leaves[scalars[0]][1])
    several = sum(not own for own, _ in leaves) > 1
    return {own or (f"output_{at}" if several else "output"): tensor for at, (own, tensor) in enumerate(leaves)}


def _open_axes(inputs: Tensors, axes: Axes) -> tuple[dict[str, dict[int, str]], dict[str, int]]:
    """The names of each input's open axes, and the size that the examples give each name."""
    if unknown := [name for name in axes if name not in inputs]:
        raise ValueError(f"axes= names {_listed(unknown)}, but the inputs are {_listed(inputs)}")
    open_axes: dict[str, dict[int, str]] = {}
    sizes: dict[str, int] = {}
    for name, tensor in inputs.items():
        wanted = axes.get(name, ["batch"][: tensor.dim()])
        if isinstance(wanted, str | Mapping) or len(wanted) > tensor.dim():
            raise ValueError(f'axes= must give "{name}" a list of at most {tensor.dim()} names, with None for no name')
        open_axes[name] = {at: axis for at, axis in enumerate(wanted) if axis}
        for at, axis in open_axes[name].items():
            if tensor.shape[at] == 0:
                raise ValueError(f'the example of "{name}" is empty')
            if sizes.setdefault(axis, tensor.shape[at]) != tensor.shape[at]:
                raise ValueError(
                    f'"{axis}" is {sizes[axis]} in an earlier input, but {tensor.shape[at]} on axis {at} of "{name}"; '
                    "if that is another axis, say so with axes="
                )
    return open_axes, sizes


# --- Tracing


class _Traced(torch.nn.Module):
    """What the exporter sees: flat inputs and outputs, and the module's tensors under the module's own names."""

    def __init__(self, module: torch.nn.Module, run: Callable[[Iterable[torch.Tensor]], Tensors]) -> None:
        super().__init__()
        self.model, self.run, self.state = module, run, _state_of(module)

    def state_dict(self, *args: Any, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> Any:
        state = {} if destination is None else destination
        state.update({prefix + name: each if keep_vars else each.detach() for name, each in self.state.items()})
        return state

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.run(inputs).values())


def _translate_detach(graph: Any, value: Any) -> Any:
    """The exporter drops it, and gradients would flow where PyTorch stops them."""
    if value.node().kind() == "onnx::Constant" or value.type().scalarType() in ("Long", "Int", "Bool"):
        return value
    return graph.op("::".join(STOP_GRADIENT), value).setType(value.type())


def _translate_unflatten(graph: Any, value: Any, axis: Any, sizes: Any) -> Any:
    """The exporter's gives its result the example's sizes, which bakes the length into nn.MultiheadAttention."""
    known = value.type().varyingSizes()
    at = int(axis.node().t("value")) % len(known)
    before, after = graph.op("Shape", value, end_i=at), graph.op("Shape", value, start_i=at + 1)
    result = graph.op("Reshape", value, graph.op("Concat", before, sizes, after, axis_i=0))
    if sizes.node().kind() == "onnx::Constant":
        middle = sizes.node().t("value").tolist()
    else:
        parts = [each.node() for each in sizes.node().inputs()]
        middle = [int(part.t("value")) if part.kind() == "onnx::Constant" else -1 for part in parts]
    middle = [size if size > 0 else None for size in middle]
    return result.setType(value.type().with_sizes([*known[:at], *middle, *known[at + 1 :]]))


def _translate_channel_dropout(graph: Any, value: Any, rate: Any, trains: Any) -> Any:
    """The exporter has Dropout1d, 2d and 3d only for inference."""
    if not trains.node().t("value"):
        return value
    narrow = graph.op("Constant", value_t=torch.ones(value.type().dim() - 2, dtype=torch.int64))
    shape = graph.op("Concat", graph.op("Shape", value, end_i=2), narrow, axis_i=0)
    ones = graph.op("ConstantOfShape", shape, value_t=torch.ones(1, dtype=value.type().dtype()))
    return graph.op("Mul", value, graph.op("Dropout", ones, rate, trains))


def _translate_bags(graph: Any, table: Any, ids: Any, offsets: Any, *options: Any) -> Any:
    """The exporter refuses a padding_idx. Here padding has a weight of 0, and a mean is a quotient of two sums."""
    by_frequency, mode, sparse, weights, ends_too, padding = options

    def pooled(rows: Any, mode: Any, weights: Any) -> Any:
        return symbolic_opset11.embedding_bag(
            graph, rows, ids, offsets, by_frequency, mode, sparse, weights, ends_too, -1
        )

    if padding.node().mustBeNone() or int(padding.node().t("value")) < 0:
        return pooled(table, mode, weights)
    combiner = ("sum", "mean", "max")[int(mode.node().t("value"))]
    if combiner == "max":
        raise ValueError('an EmbeddingBag with mode="max" and a padding_idx needs torch.onnx.export(dynamo=True)')
    counts = graph.op("CastLike", graph.op("Not", graph.op("Equal", ids, graph.op("CastLike", padding, ids))), table)
    sums, *rest = pooled(table, 0, counts if weights.node().mustBeNone() else graph.op("Mul", counts, weights))
    if combiner == "sum":
        return sums, *rest
    one = graph.op("Constant", value_t=torch.ones(1, dtype=table.type().dtype()))
    ones = graph.op("Expand", one, graph.op("Constant", value_t=torch.tensor([table.type().sizes()[0], 1])))
    return graph.op("Div", sums, graph.op("Max", pooled(ones, 0, counts)[0], one)), *rest


@contextlib.contextmanager
def _own_translations() -> Iterator[None]:
    translations: dict[str, Callable[..., Any]] = {
        "aten::detach": _translate_detach,
        "aten::embedding_bag": _translate_bags,
        "aten::unflatten": _translate_unflatten,
        "aten::feature_dropout": _translate_channel_dropout,
    }
    with contextlib.ExitStack() as stack:
        for name, translate in translations.items():
            torch.onnx.register_custom_op_symbolic(name, translate, OPSET)
            stack.callback(torch.onnx.unregister_custom_op_symbolic, name, OPSET)
        yield


def _without_gradient(state: Tensors, outputs: Tensors) -> list[str]:
    """The buffers, the frozen parameters, and those that are only used under no_grad() or before a detach()."""
    reached = {id(tensor) for tensor in outputs.values()}
    seen, waiting = set(), [tensor.grad_fn for tensor in outputs.values()]
    while waiting:
        step = waiting.pop()
        if step is None or step in seen:
            continue
        seen.add(step)
        reached.add(id(getattr(step, "variable", None)))
        waiting += [earlier for earlier, _ in step.next_functions]
    if any(step.name() == "CheckpointFunctionBackward" for step in seen):  # which hides the parameters inside it
        reached.update(map(id, state.values()))
    return [
        name
        for name, tensor in state.items()
        if not (isinstance(tensor, torch.nn.Parameter) and tensor.requires_grad and id(tensor) in reached)
    ]


class _Tracer:
    """Runs and traces a module at any sizes of its open axes, each time from the same state."""

    def __init__(self, module: torch.nn.Module, call: _Call, axes: Axes, outputs: Sequence[str] | None) -> None:
        self.module, self.call, self.wanted = module, call, outputs
        self.axes, sizes = _open_axes(call.inputs(), axes)
        # A size of 1 broadcasts, is squeezed away, and is too few for BatchNorm.
        self.sizes = {axis: max(size, 2) for axis, size in sizes.items()}
        # Smaller where possible, since a length may have a limit.
        self.other_sizes = {axis: size - 1 if size > 2 else 3 for axis, size in self.sizes.items()}
        self.changed: list[str] = []
        with _values_kept(module, self.changed):
            results = self.run(self.inputs(self.sizes))
        self.outputs = list(results)
        self.untrained = _without_gradient(_state_of(module), results)
        names = [*call.inputs(), *self.outputs, *_state_of(module)]
        if twice := [name for name in [*call.inputs(), *self.outputs] if names.count(name) > 1]:
            raise ValueError(f'two of the inputs, outputs and variables are named "{twice[0]}"; rename one in forward=')

    def run(self, inputs: Iterable[torch.Tensor]) -> Tensors:
        return _named_outputs(self.call.run(inputs), self.wanted)

    def inputs(self, sizes: dict[str, int]) -> tuple[torch.Tensor, ...]:
        """The examples, cut or repeated. They are copies, since a tensor given twice would be traced as one input."""
        resized = []
        for name, tensor in self.call.inputs().items():
            tensor = tensor.detach().clone()
            for at, axis in self.axes[name].items():
                tensor = tensor.index_select(at, torch.arange(sizes[axis], device=tensor.device) % tensor.shape[at])
            resized.append(tensor)
        return tuple(resized)

    def output_shapes(self, sizes: dict[str, int]) -> list[torch.Size]:
        with _values_kept(self.module, []), torch.no_grad():
            return [tensor.shape for tensor in self.run(self.inputs(sizes)).values()]

    def trace(self, sizes: dict[str, int]) -> tuple[onnx.ModelProto, list[warnings.WarningMessage]]:
        """The variables are inputs of the result: so the exporter neither merges equal ones nor stores moved ones."""
        file = io.BytesIO()
        with _values_kept(self.module, []), _own_translations(), warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            torch.onnx.export(
                _Traced(self.module, self.run),
                self.inputs(sizes),
                file,
                dynamo=False,  # the newer exporter writes BatchNorm for inference
                opset_version=OPSET,
                training=torch.onnx.TrainingMode.PRESERVE,
                do_constant_folding=False,
                export_params=False,
                keep_initializers_as_inputs=True,
                input_names=list(self.call.inputs()),
                output_names=self.outputs,
                dynamic_axes=self.axes,
            )
        return onnx.load_from_string(file.getvalue()), list(filter(_matters, heard))


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        for attribute in node.attribute:
            yield from _nodes(attribute.g)
        yield node


# --- What a trace may have baked in


def _first_difference(one: onnx.ModelProto, other: onnx.ModelProto) -> str | None:
    def meaning(node: onnx.NodeProto | None) -> Any:
        return node and (node.op_type, list(node.input), [each for each in node.attribute if not each.HasField("g")])

    def shape_of(model: onnx.ModelProto) -> list[str]:
        return [node.op_type for node in _nodes(model.graph)]

    # Where nodes come or go, the exporter numbers all values anew, so only their ops can be compared.
    view = meaning if shape_of(one) == shape_of(other) else lambda node: node and node.op_type
    for mine, theirs in itertools.zip_longest(_nodes(one.graph), _nodes(other.graph)):
        if view(mine) != view(theirs):
            return f'the node "{(mine or theirs).name}" differs'
    return None


def _matters(warning: warnings.WarningMessage) -> bool:
    """Not so the exporter's age, torch.nn's checks of sizes, or BatchNorm's counter, which nothing reads."""
    if issubclass(warning.category, torch.jit.TracerWarning):
        return not Path(warning.filename).is_relative_to(Path(torch.nn.__file__).parent)
    return not issubclass(warning.category, DeprecationWarning) and COUNTER not in str(warning.message)


def _places(heard: list[warnings.WarningMessage]) -> list[str]:
    found = [each for each in heard if issubclass(each.category, torch.jit.TracerWarning)]
    return list(dict.fromkeys(f"{each.filename}:{each.lineno}" for each in found))


def _check_open(tracer: _Tracer, model: onnx.ModelProto, heard: list[warnings.WarningMessage]) -> None:
    """Traces again at other sizes. The graph is right for any size only if it comes out the same."""

    def fault_at(sizes: dict[str, int]) -> str | None:
        try:
            return _first_difference(model, tracer.trace(tracer.sizes | sizes)[0])
        except Exception as error:
            return f"the module fails with {type(error).__name__}: {error}"

    others = tracer.other_sizes
    if not (fault := fault_at(others)):
        return
    places = _places(heard)
    hint = f" The tracer lost sight of values at {_listed(places)}." if places else ""
    if again := fault_at({}):
        raise ValueError(
            f"two traces of the same inputs are not alike ({again}): the module makes a random choice in Python, "
            f"as LayerDrop does, and a file would keep one outcome. Turn that off.{hint}"
        )
    for axis, size in others.items():
        if alone := fault_at({axis: size}):
            others, fault = {axis: size}, alone
            break
    changes = " and ".join(f'"{axis}" at {size} in place of {tracer.sizes[axis]}' for axis, size in others.items())
    raise ValueError(
        f"the trace holds only for the example's size or values: with {changes}, {fault}. "
        f"Use x.shape[0] for len(x), and no int(), item() or Python loop on what varies.{hint}"
    )


# --- Mending the exporter's graph


def _name_output_axes(tracer: _Tracer, graph: onnx.GraphProto) -> None:
    """The exporter makes names up. An axis that is as long as an input's, whichever size changes, gets that name."""
    trials = [tracer.sizes, *(tracer.sizes | {axis: size} for axis, size in tracer.other_sizes.items())]
    names = {tuple(sizes[axis] for sizes in trials): axis for axis in tracer.sizes}
    for output, *shapes in zip(graph.output, *map(tracer.output_shapes, trials), strict=True):
        for dim, lengths in zip(output.type.tensor_type.shape.dim, zip(*shapes, strict=True), strict=False):
            if lengths in names:
                dim.dim_param = names[lengths]


def _make_dropout_train(graph: onnx.GraphProto) -> None:
    """That of scaled_dot_product_attention is written without its training_mode, and so would do nothing."""
    idle = [node for node in _nodes(graph) if node.op_type == "Dropout" and len(node.input) == 2]
    if idle:
        true = onnx.helper.make_tensor("", onnx.TensorProto.BOOL, [], [True])
        for node in idle:
            node.input.append("/training_mode")
        graph.node.insert(0, onnx.helper.make_node("Constant", [], ["/training_mode"], value=true))


def _drop_idle_stops(model: onnx.ModelProto, trained: Iterable[str]) -> None:
    """A stop that no gradient would pass becomes an Identity, so that most files are plain ONNX."""
    carries, stops = set(trained), False
    for node in _nodes(model.graph):
        sources = [*node.input, *(value.name for attribute in node.attribute for value in attribute.g.output)]
        flows = node.op_type not in ("Shape", "Size") and not carries.isdisjoint(sources)
        if (node.domain, node.op_type) != STOP_GRADIENT:
            carries.update(node.output if flows else [])
        elif flows:
            stops = True
        else:
            node.domain, node.op_type = "", "Identity"
    for opset in list(model.opset_import):
        if opset.domain == STOP_GRADIENT[0] and not stops:
            model.opset_import.remove(opset)


def _not_followed(module: torch.nn.Module, changed: list[str], graph: onnx.GraphProto) -> list[str]:
    """Of the tensors that a forward pass changes, those that dtf would change otherwise or not at all."""
    followed = {name for node in _nodes(graph) if node.op_type == "BatchNormalization" for name in node.input[3:]}
    return [
        name
        for name in changed
        if not name.endswith(COUNTER)
        and (name not in followed or getattr(module.get_submodule(name.rpartition(".")[0]), "momentum", 0) is None)
    ]


# --- Writing


def _write(model: onnx.ModelProto, state: Tensors, path: Path) -> None:
    """Turns the graph's inputs that are variables into initializers. No file appears before all are whole."""
    variables = [value for value in model.graph.input if value.name in state]
    outside = sum(state[value.name].nbytes for value in variables) > MOST_BYTES_INSIDE
    data_name = f"{path.name}.data"
    with tempfile.TemporaryDirectory(prefix=".dtf-", dir=path.parent) as folder:
        with open(Path(folder, data_name), "wb") as data:
            for value in variables:
                tensor = state[value.name]
                stored = model.graph.initializer.add(
                    name=value.name, data_type=value.type.tensor_type.elem_type, dims=tensor.shape
                )
                content = _bytes_of(tensor).cpu().numpy()
                if outside and content.nbytes >= 1024:  # shape inference cannot read a small one that is outside
                    stored.data_location = onnx.TensorProto.EXTERNAL
                    for key, entry in ("location", data_name), ("offset", data.tell()), ("length", content.nbytes):
                        stored.external_data.add(key=key, value=str(entry))
                    data.write(content.data)
                else:
                    stored.raw_data = content.tobytes()
                model.graph.input.remove(value)
        Path(folder, path.name).write_bytes(model.SerializeToString())
        if outside:
            os.replace(Path(folder, data_name), path.with_name(data_name))
        os.replace(Path(folder, path.name), path)


def export(
    module: torch.nn.Module,
    example_inputs: torch.Tensor | Sequence[Any] | Mapping[str, Any],
    path: str | os.PathLike[str],
    *,
    forward: Callable[..., Any] | None = None,
    axes: Axes | None = None,
    outputs: Sequence[str] | None = None,
) -> None:
    """Writes the module as ONNX that dtf trains as PyTorch would, and leaves it and the random generators as they were.

    example_inputs  A tensor, a tuple of arguments, or a dict of keyword arguments. Each tensor is an input, named as
                    its argument is. Other values become constants.
    forward         Called as forward(module, *arguments) in place of the module, to add a loss for instance.
    axes            For an input, the names of its axes, with None for a fixed one: {"ids": ["batch", "length"]}.
                    That of an input which is left out is ["batch"].
    outputs         Which to keep, if the result is a dict or a named tuple, and otherwise what to call them. By default
                    they are the keys; or "loss" for a lone scalar, and "output", or "output_N" if there are several.

    A module in eval mode, as from_pretrained gives it, is exported as after train(). Of one in training mode, each
    submodule keeps its own. Whatever PyTorch would give no gradient is marked as untrained. Weights of over 1 GiB go in
    PATH.data. It is a ValueError if the trace depends on the size of a named axis, or on a random choice in Python.
    """
    call = _call_of(module, example_inputs, forward)
    with _attributes_kept(module), _generators_kept(module), torch.inference_mode(False), torch.enable_grad():
        _enter_training(module)
        tracer = _Tracer(module, call, axes or {}, outputs)
        model, heard = tracer.trace(tracer.sizes)
        _check_open(tracer, model, heard)
        _name_output_axes(tracer, model.graph)
    remarks = {(str(each.message), each.filename, each.lineno): each for each in heard}
    for each in remarks.values():
        warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
    if stale := _not_followed(module, tracer.changed, model.graph):
        warnings.warn(f"the forward pass changes {_listed(stale)}, and dtf will not do the same", stacklevel=2)

    state = _state_of(module)
    _make_dropout_train(model.graph)
    _drop_idle_stops(model, state.keys() - tracer.untrained)
    used = {value.name for value in model.graph.input}
    model.metadata_props.add(key="dtf.untrained", value=json.dumps([name for name in tracer.untrained if name in used]))
    _write(model, state, Path(path))


# --- Loading


def _read(path: Path) -> Tensors:
    if path.suffix.lower() != ".onnx":
        import safetensors.torch

        return dict(safetensors.torch.load_file(path))
    # One at a time from their own file, since a message with all of them may be more than protobuf takes.
    stored = onnx.load(path, load_external_data=False).graph.initializer
    arrays = ((each.name, onnx.numpy_helper.to_array(each, str(path.parent))) for each in stored)
    return {
        name: torch.from_numpy(array.astype("float32" if array.dtype.name == "bfloat16" else array.dtype))
        for name, array in arrays
    }


def load(
    module: torch.nn.Module,
    path: str | os.PathLike[str],
    *,
    prefix: str = "",
    skip: str | Iterable[str] = (),
    averages: bool = False,
) -> None:
    """Sets the module's parameters and buffers, by name, from the .onnx or safetensors file of dtf-run --export.

    prefix    What the file has before each name, as a graph file's "prefix" gives it. Other variables are passed over.
    skip      Globs of names to leave out on either side: a head that was written in "nodes", or parameters that the
              graph never used.
    averages  Takes the moving averages, NAME/ema, that a safetensors file has. An ONNX file has them under NAME.

    Any one name of a tied tensor will do. Buffers that the file lacks keep their values, as BatchNorm's counters do,
    but moving statistics must be there. Any other mismatch is a ValueError, and then nothing has been changed.
    """
    globs = [skip] if isinstance(skip, str) else list(skip)

    def is_skipped(name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, glob) for glob in globs)

    found = {name.removeprefix(prefix): value for name, value in _read(Path(path)).items() if name.startswith(prefix)}
    smoothed = {name: found.pop(f"{name}/ema") for name in list(found) if f"{name}/ema" in found}
    if averages and not smoothed:
        raise ValueError(f"{path} has no moving averages under names of their own")
    found = {name: value for name, value in (found | smoothed if averages else found).items() if not is_skipped(name)}

    copies, lacking, misshapen, untied = [], [], [], []
    for names, tensor in _names_by_tensor(module):
        given = {name: found.pop(name) for name in names if name in found}
        if any(map(is_skipped, names)):
            continue
        if not given:
            if isinstance(tensor, torch.nn.Parameter) or names[0].endswith(MOVING_STATISTICS):
                lacking.append(names[0])
            continue
        name, value = next(iter(given.items()))
        if value.shape != tensor.shape:
            misshapen.append(f"{name} ({list(value.shape)} in the file, {list(tensor.shape)} in the module)")
        elif not all(other is value or torch.equal(other, value) for other in given.values()):
            untied.append(" = ".join(given))
        copies.append((tensor, value))

    faults = {
        "the file lacks": lacking,
        "the module lacks": list(found),
        "shapes differ": misshapen,
        "tied in the module, but different in the file": untied,
    }
    if any(faults.values()):
        lines = [f"  {what}: {_listed(names)}" for what, names in faults.items() if names]
        advice = "To leave names out, give skip=[GLOB, ...]; if the file's have a prefix, give prefix=."
        raise ValueError("\n".join([f"{path} does not fit this {type(module).__name__}:", *lines, advice]))
    if not copies:
        raise ValueError(f"nothing of {path} is left to load")
    with torch.no_grad():
        for tensor, value in copies:
            tensor.copy_(value)
