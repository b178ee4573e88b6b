#!/usr/bin/env python3
"""onnx_writer.py FILE: writes the ONNX model that standard input describes, with no code in common with dtf.

The description has Python's syntax. A name may have dots.

    x = input(float32, "batch", 2)        with data=[[1, 2]] * 4, x.npy is written too
    fc.weight = weight([[1], [2]])        also dtype=float16, mark="BUFFER" (PyTorch's), file="m.data" (external)
    y = Softmax(x @ fc.weight, axis=1)    any op, DOMAIN.Op, or + - * / @ **; `a, b = ...` for several outputs
    z = Clip(y, None, 0.5)                a number or a list is a Constant: float32 if it has a point, else int64
    output(y, z)
    opset(11)                             in place of 20; also producer("pytorch")
    metadata("key", "value")              also graph_metadata; an op's source="..." is PyTorch's note on it
"""

import ast
import json
import struct
import sys
from pathlib import Path
from typing import Any

from arrays import shape_of, write_npy

OPSET = 20
DTYPES = {"float32": (1, "f"), "int64": (7, "q"), "bool": (9, "?"), "float16": (10, "e"), "float64": (11, "d"),
          "bfloat16": (16, "f")}  # fmt: skip
OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div", ast.MatMult: "MatMul", ast.Pow: "Pow"}
TORCH_MARK = "pkg.torch.export.graph_signature.InputSpec.kind"
TORCH_SOURCE = "pkg.torch.onnx.fx_node"


def varint(number: int) -> bytes:
    number %= 1 << 64
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number: int, *values: float | str | bytes) -> bytes:
    """The numbers are those of onnx.proto."""
    encoded = b""
    for value in values:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        elif isinstance(value, float):
            encoded += varint(number << 3 | 5) + struct.pack("<f", value)
        else:
            raw = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(raw)) + raw
    return encoded


def pair(key: str, value: str) -> bytes:
    return field(1, key) + field(2, value)


def flatten(value: Any) -> list[Any]:
    return [number for item in value for number in flatten(item)] if isinstance(value, list) else [value]


def tensor(name: str, value: Any, dtype: str, external: Path | None = None, location: str = "") -> bytes:
    code, letter = DTYPES[dtype]
    raw = b"".join(struct.pack("<" + letter, number)[2 * (dtype == "bfloat16") :] for number in flatten(value))
    head = field(1, *shape_of(value)) + field(2, code) + field(8, name)
    if not external:
        return head + field(9, raw)
    with external.open("ab") as file:
        place = pair("location", location), pair("offset", str(file.tell())), pair("length", str(len(raw)))
        file.write(raw)
    return head + field(13, *place) + field(14, 1)


def attribute(name: str, value: Any) -> bytes:
    number, kind = {float: (2, 1), int: (3, 2), str: (4, 3), bytes: (5, 4), list: (8, 7)}[type(value)]
    return field(1, name) + field(number, *flatten(value)) + field(20, kind)


def literal(source: ast.expr) -> Any:
    match source:
        case ast.Name(word):
            return word
        case ast.BinOp(left, ast.Mult(), right):
            return literal(left) * literal(right)
        case ast.List(items):
            return [*map(literal, items)]
    return ast.literal_eval(source)


def options(keywords: list[ast.keyword]) -> dict[str, Any]:
    return {str(keyword.arg): literal(keyword.value) for keyword in keywords}


class Model:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.graph = field(2, "graph")
        self.metadata = b""
        self.domains = {"": OPSET}
        self.producer = "onnx_writer"
        self.unnamed = 0

    def add_node(self, op: str, inputs: list[str], outputs: list[str], attributes: dict[str, Any]) -> None:
        domain, _, op = op.rpartition(".")
        self.domains.setdefault(domain, 1)
        node = field(1, *inputs) + field(2, *outputs) + field(4, op) + field(7, domain)
        for name, value in attributes.items():
            node += field(9, pair(TORCH_SOURCE, value)) if name == "source" else field(5, attribute(name, value))
        self.graph += field(1, node)

    def add_input(self, name: str, dtype: str, *sizes: int | str, data: Any = None) -> None:
        if data:
            write_npy(self.folder / f"{name}.npy", dtype, json.dumps(data))
        shape = field(1, *(field(2 if isinstance(size, str) else 1, size) for size in sizes))
        self.graph += field(11, field(1, name) + field(2, field(1, field(1, DTYPES[dtype][0]) + field(2, shape))))

    def add_weight(self, name: str, value: Any, dtype: str = "float32", mark: str = "", file: str = "") -> None:
        self.graph += field(5, tensor(name, value, dtype, self.folder / file if file else None, file))
        if mark:
            self.graph += field(13, field(1, name) + field(4, pair(TORCH_MARK, mark)))

    def value_of(self, source: ast.expr) -> str:
        if isinstance(source, ast.Name | ast.Attribute):
            return ast.unparse(source)
        if isinstance(source, ast.Constant) and source.value is None:
            return ""
        self.unnamed += 1
        name = f"value_{self.unnamed}"
        self.define([name], source)
        return name

    def define(self, names: list[str], source: ast.expr) -> None:
        match source:
            case ast.Call(ast.Name("input"), arguments, keywords):
                self.add_input(names[0], *map(literal, arguments), **options(keywords))
            case ast.Call(ast.Name("weight"), [value], keywords):
                self.add_weight(names[0], literal(value), **options(keywords))
            case ast.Call(ast.Name("output"), arguments):
                self.graph += field(12, *(field(1, ast.unparse(name)) for name in arguments))
            case ast.Call(ast.Name("opset"), [version]):
                self.domains[""] = literal(version)
            case ast.Call(ast.Name("producer"), [name]):
                self.producer = literal(name)
            case ast.Call(ast.Name("metadata"), [key, value]):
                self.metadata += field(14, pair(literal(key), literal(value)))
            case ast.Call(ast.Name("graph_metadata"), [key, value]):
                self.graph += field(16, pair(literal(key), literal(value)))
            case ast.Call(op, arguments, keywords):
                self.add_node(ast.unparse(op), [*map(self.value_of, arguments)], names, options(keywords))
            case ast.BinOp(left, operator, right):
                self.add_node(OPERATORS[type(operator)], [self.value_of(left), self.value_of(right)], names, {})
            case _:
                numbers = literal(source)
                dtype = {float: "float32", int: "int64", bool: "bool"}[type(flatten(numbers)[0])]
                self.add_node("Constant", [], names, {"value": tensor("", numbers, dtype)})

    def encode(self) -> bytes:
        opsets = field(8, *(field(1, domain) + field(2, version) for domain, version in self.domains.items()))
        return field(1, 10) + field(2, self.producer) + field(7, self.graph) + opsets + self.metadata


def main(path: Path, description: str) -> None:
    model = Model(path.parent)
    for statement in ast.parse(description).body:
        match statement:
            case ast.Assign([ast.Tuple(targets)], source) | ast.Assign(targets, source):
                model.define([ast.unparse(target) for target in targets], source)
            case ast.Expr(source):
                model.define([], source)
            case _:
                sys.exit(f"line {statement.lineno}: expected an assignment or a call")
    path.write_bytes(model.encode())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.stdin.read())
