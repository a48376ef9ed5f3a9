"""Small files that are past a limit. Long ones are sparse, so they take no disk."""

import json
import os
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


def put(name, content, length=None):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content)
    os.truncate(name, length or len(content))


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, *parts):
    if isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    return varint(number << 3 | 2) + varint(sum(map(len, parts))) + b"".join(parts)


def npy(shape, descr="<f4"):
    header = repr(dict(descr=descr, fortran_order=False, shape=shape)).encode()
    return b"\x93NUMPY\x02\x00" + struct.pack("<I", len(header)) + header


def with_length(header):
    return struct.pack("<Q", len(header)) + header


def safetensors(shape):
    info = dict(dtype="F32", shape=shape, data_offsets=[0, 4 * int(np.prod(shape))])
    return with_length(json.dumps(dict(x=info)).encode()) + bytes(4)


def npu_dump(shape):
    output = field(3, field(1, 1), field(2, 2), field(3, *(field(1, it) for it in shape)), field(6, 4))
    return with_length(field(1, b"2.0") + output) + bytes(4)


def om(partitions, graph_bytes):
    header = bytearray(struct.pack("<4sI248x", b"IMOD", 256))
    struct.pack_into("<Q", header, 184, 32 + graph_bytes)
    return header + struct.pack("<4Q", partitions, 0, 0, graph_bytes)


def tf_node(name, op, *inputs, **attributes):
    entries = [field(5, field(1, key.encode()), field(2, value)) for key, value in attributes.items()]
    return field(1, field(1, name), field(2, op), *(field(3, it) for it in inputs), *entries)


def tf_shape(number, shape):
    return field(number, *(field(2, field(1, size)) for size in shape))


def tf_input(shape):
    return tf_node(b"x", b"Placeholder", dtype=field(6, 1), shape=tf_shape(7, shape))


def claims():
    put("claim.npy", npy((1 << 40,)))
    with zipfile.ZipFile("claim.npz", "w") as archive:
        archive.writestr("x.npy", npy((1 << 40,)))
    put("claim.safetensors", safetensors([1 << 40]))
    put("claim.pb", field(1, 1 << 40) + field(2, 1))
    feed = bytearray(Path("examples/feed.popef").read_bytes())
    struct.pack_into("<Q", feed, 24, 1 << 42)
    put("claim.popef", feed)
    put("empties.npy", npy((1 << 50, 1, 0)))
    put("header.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff")
    put("Add.claim.1.2.3", npu_dump([1 << 40]))
    put("Add.header.1.2.3", struct.pack("<Q", 1 << 31) + field(1, b"2.0"))
    put("partitions.om", om(1 << 31, 0))
    put("outputs.pb", tf_input([1]) + tf_node(b"y", b"Unpack", b"x", num=field(3, 1 << 40)))


def bombs():
    archive = zipfile.ZipFile("bomb.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("x.npy", "w") as member:
        member.write(npy((40_000_000, 4)))
        member.writelines([bytes(6_400_000)] * 100)
    model = onnx.load("m.onnx")
    values, indices = (
        numpy_helper.from_array(np.ones(1, "f4"), "w"),
        numpy_helper.from_array(np.ones(1, "i8")),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [1 << 32]))
    onnx.save(model, "sparse.onnx")
    gibibyte = field(8, field(1, 1), tf_shape(2, [1 << 28]))
    constants = b"".join(tf_node(b"c%d" % index, b"Const", value=gibibyte) for index in range(5))
    put("repeats.pb", tf_input([1]) + constants + tf_node(b"y", b"Add", b"x", b"c0"))


def long_files():
    put("long.onnx", Path("m.onnx").read_bytes(), 3 << 30)
    put("long.pb", tf_input([1]), 3 << 30)
    put("nodes.onnx", field(7, field(1, b"") * 5_000_000))
    put("nodes.pb", tf_input([1]) + field(1, b"") * 1_000_000)
    put("long.om", om(1, 3 << 30), 4 << 30)
    put("long.json", b'{"graph": [', 3 << 30)
    put("long.txt", b"0\n", 3 << 30)
    put("npu/Add.a.1.2.3", npu_dump([1]))
    put("mapped/123", npu_dump([1]))
    put("mapped/mapping.csv", b"123,Add.a.1.2.3\n", 3 << 30)
    put("rows.txt", b"1\n" * 3_000_000)
    put("line.txt", b"# one line follows\n" + b"1" * (17 << 20))


def ranks():
    shape = [1] * 65
    put("most.npy", npy((1,) * 64) + bytes(4))
    put("rank.npy", npy(tuple(shape)) + bytes(4))
    put("rank.safetensors", safetensors(shape))
    put("rank.pb", field(1, 1) * 65 + field(2, 1) + field(9, bytes(4)))
    put("Add.rank.1.2.3", npu_dump(shape))
    put("rank_graph.pb", tf_input(shape) + tf_node(b"y", b"Relu", b"x"))
    model = onnx.load("m.onnx")
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, shape))
    onnx.save(model, "rank.onnx")


def nesting():
    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))
    put("deep.onnx", field(1, 8) + field(7, graph))
    deep = b'{"schema": 1, "kind": "bench", "command": ' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    put("deep.json", deep)
    put("tree/manifest.json", deep)
    put("deep.safetensors", with_length(deep))
