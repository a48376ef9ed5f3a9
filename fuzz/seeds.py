"""Writes small valid files for the fuzz targets to start from: seeds.py CORPUS ACCELRIG"""

import json
import shutil
import struct
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import safetensors.numpy
from onnx import helper, numpy_helper

CORPUS, ACCELRIG = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
HERE = Path(__file__).resolve().parent
MOST_BYTES = 3000
ARRAYS = {
    name: np.arange(12).reshape(2, 3, 2).astype(name) for name in ["bool", "i1", "u2", "i8", "f2", "f4", "f8"]
}


def place(target: str, name: str) -> Path:
    (CORPUS / target).mkdir(parents=True, exist_ok=True)
    return CORPUS / target / name


def accelrig(*arguments: str | Path) -> None:
    # Exit code 1 is a failed check, whose result is a seed too.
    done = subprocess.run([ACCELRIG, *arguments], capture_output=True, check=False)
    if done.returncode > 1:
        sys.exit(done.stderr.decode())


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, *parts: bytes | str | int) -> bytes:
    if isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    content = b"".join(part if isinstance(part, bytes) else str(part).encode() for part in parts)
    return varint(number << 3 | 2) + varint(len(content)) + content


def shape(number: int, sizes: Sequence[int]) -> bytes:
    return field(number, field(1, b"".join(map(varint, sizes))))


def tensors() -> None:
    for name, array in ARRAYS.items():
        np.save(place("npy", name), array)
        np.save(place("npy", f"{name}-fortran"), np.asfortranarray(array.astype(array.dtype.newbyteorder())))
        raw = numpy_helper.from_array(array, name)
        place("tensor_proto", name).write_bytes(raw.SerializeToString())
        typed = helper.make_tensor("", raw.data_type, array.shape, array.ravel().tolist())
        place("tensor_proto", f"{name}-typed").write_bytes(typed.SerializeToString())
    named = {"x/0": ARRAYS["f2"], "x/1": ARRAYS["i1"], "y": np.asfortranarray(ARRAYS["u2"])}
    np.savez(place("archive", "stored"), allow_pickle=False, **named)
    np.savez_compressed(place("archive", "deflated"), allow_pickle=False, **named)
    safetensors.numpy.save_file(ARRAYS, place("archive", "all"), metadata={"accelrig.whole:x/0": "true"})
    accelrig("popef", "pack", "--feed", place("archive", "stored.npz"), "-o", place("popef", "feed.popef"))


def npu_dumps() -> None:
    """Stored layout and shape, then the original's."""
    for layout, stored, original_layout, original in [
        (3, [1, 2, 2, 3, 4], 0, [1, 5, 2, 3]),
        (32, [1, 2, 2, 1, 3, 2], 30, [1, 3, 2, 1, 3]),
        (4, [4, 1, 4, 4], 16, [2, 2, 3, 3]),
        (29, [2, 1, 4, 4], 2, [3, 7]),
        (29, [1, 1, 16, 16], 2, [9, 16]),
        (1, [1, 8, 2, 8], 0, [1, 8, 8, 2]),
    ]:
        size = 2 * int(np.prod(stored))
        common = [field(1, 2), field(2, layout), shape(3, stored)]
        origin = field(4, field(1, "node"), field(4, original_layout))
        output = field(3, *common, origin, field(6, size), shape(7, original))
        header = field(1, "2.0") + output + field(4, *common, field(5, size), shape(6, original))
        values = bytes(index % 251 for index in range(2 * size))
        place("npu_dump", f"{layout}-{size}").write_bytes(struct.pack("<Q", len(header)) + header + values)


def onnx_models() -> None:
    cases = Path(onnx.__file__).parent / "backend/test/data"
    small = [path for path in sorted(cases.glob("*/*/model.onnx")) if path.stat().st_size < MOST_BYTES]
    nested = ("_if", "loop", "scan", "constant", "gather", "quantizelinear", "dropout", "expanded")
    for path in small[::20] + [path for path in small if any(it in path.parent.name for it in nested)][::4]:
        shutil.copy(path, place("onnx", path.parent.name))
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17, "local": 1]>
        g (float[2] x, int64[2] at) => (float[2] y) <float[2] w = {1, 2}> {
            c = Constant<value_floats=[1.0, 2.0]>() picked = Gather(w, at) sum = Sum(x, c, picked, sparse)
            y = local.noisy(sum) }
        <domain: "local", opset_import: ["": 17]>
        noisy (a) => (b) { r = RandomNormalLike(a) b = Div(r, a) }""")
    values, indices = (
        numpy_helper.from_array(np.ones(1, "f4"), "sparse"),
        numpy_helper.from_array(np.ones(1, "i8")),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    onnx.save(model, place("onnx", "mixed.onnx"))
    accelrig("popef", "pack", cases / "node/test_add/model.onnx", "-o", place("popef", "model.popef"))


def compiled_models() -> None:
    def attribute(number: int, key: str, value: bytes) -> bytes:
        return field(number, field(1, key), field(2, value))

    origin = attribute(5, "origin_format", field(2, "NCHW")) + attribute(5, "origin_shape", shape(1, [1, 3]))
    tensor = field(2, 1) + shape(3, [1, 3]) + field(4, "FRACTAL_Z:2") + origin
    data = field(6, field(1, "x"), field(2, "Data"), attribute(10, "index", field(3, 0)), field(34, tensor))
    coded = attribute(10, "\0\1", field(1, field(3, 0)))
    end = field(6, field(1, "y"), field(2, "NetOutput"), field(5, "x:0"), coded, field(33, tensor))
    tables = {"attr_name_enum": "_datadump_original_op_names", "attr_value_enum": "relu"}
    graph = field(1, "net") + field(7, data, end)
    graph += b"".join(attribute(11, key, field(1, field(2, text))) for key, text in tables.items())
    for width, length_at in [("I", 76), ("Q", 184)]:
        body = struct.pack(f"<7{width}", 2, 0, 0, len(graph), 1, len(graph), 4) + graph + bytes(4)
        header = bytearray(struct.pack("<4sII244x", b"IMOD", 256, 0x2000_0000))
        struct.pack_into(f"<{width}", header, length_at, len(body))
        place("om", width).write_bytes(header + body)
    attributes = [{"key": "origin_shape", "value": {"list": {"i": [1, 3], "s": ["a"]}, "s": "b", "i": 0}}]
    described = [{"dtype": "DT_FLOAT", "layout": "ND", "shape": {"dim": [-1, 3]}, "attr": attributes}]
    operators = [
        {"name": "x", "type": "Data", "output_desc": described},
        {"name": "y", "type": "NetOutput", "input": ["x:0"], "input_desc": described},
    ]
    place("om", "json").write_text(json.dumps({"name": "net", "graph": [{"op": operators}]}))


def graph_defs() -> None:
    def node(name: str, op: str, *inputs: str, **attributes: bytes) -> bytes:
        entries = [field(5, field(1, key), field(2, value)) for key, value in attributes.items()]
        return field(1, field(1, name), field(2, op), *(field(3, it) for it in inputs), *entries)

    two = field(2, field(1, 2))
    start = node("x", "Placeholder", dtype=field(6, 1), shape=field(7, two))
    start += node("w", "Const", value=field(8, field(1, 1), field(2, two), field(4, bytes(8))))
    start += node("n", "Const", value=field(8, field(1, 3), field(2, two), field(7, 1)))
    straight = node("r", "Identity", "w", T=field(1, field(6, 1))) + node(
        "s", "Split", "n", "x", num_split=field(3, 2)
    )
    place("graph_def", "straight").write_bytes(start + straight + node("y", "Add", "s:1", "r", "^n"))
    loop = [("e", "Enter", "x"), ("m", "Merge", "e", "i"), ("s", "Switch", "m", "n")]
    loop += [("a", "Add", "s:1", "w", "^e"), ("i", "NextIteration", "a"), ("y", "Exit", "s")]
    place("graph_def", "loop").write_bytes(
        start + b"".join(node(*it) for it in loop) + field(4, field(1, 27))
    )


def texts() -> None:
    for target, samples in json.loads((HERE.parent / "doubles/testkit/texts.json").read_text()).items():
        for index, sample in enumerate(samples):
            place(target, str(index)).write_text(sample)


def results() -> None:
    model = HERE.parent / "examples/digits.onnx"
    with TemporaryDirectory() as folder:
        accelrig("offline-dump", "--model_path", model, "-o", folder)
        (manifest,) = Path(folder).glob("*/manifest.json")
        shutil.copy(manifest, place("grammars", "manifest.json"))
    null: list[str | Path] = [model, "--device", "null:service=100us"]
    commands: dict[str, list[str | Path]] = {
        "closed": ["bench-queues", *null, "--slo", "p50=1s"],
        "open": ["bench-callbacks", *null, "--rate", "1000", "-n", "50"],
        "checked": ["bench-callbacks", model, "--verify"],
        "capacity": ["capacity", *null, "--slo", "p90=50ms", "--budget", "3s", "--demand", "100"],
        "compare": ["compare", place("npy", "bool.npy"), place("npy", "f4.npy")],
        "layers": ["compare", model, model, "--device", "cpu"],
        "devices": ["devices"],
    }
    for name, command in commands.items():
        path = place("grammars", f"{name}.json")
        accelrig(*command, "--json", path)
        path.write_text(json.dumps(json.loads(path.read_text()), separators=(",", ":")))


texts()
tensors()
npu_dumps()
onnx_models()
compiled_models()
graph_defs()
results()
