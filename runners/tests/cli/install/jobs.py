"""The Python functions, against onnxruntime and the commands. Each test's name is an argument."""

import html
import json
import logging
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from unittest import TestCase

import accelrig
import numpy as np
import onnx
import onnxruntime
from accelrig import _options

raises = TestCase().assertRaisesRegex
DIGITS = "examples/digits.onnx"
IMAGES = np.random.default_rng(0).random((3, 1, 1, 28, 28), np.float32)


def command(*words, code=0):
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stderr
    return done.stdout


def save_model(name, graph):
    onnx.save(onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 18]>' + graph), name)


def results_are_the_commands():
    command("accelrig", "model", "modify", DIGITS, "--update", "block2.weight=rand", "-o", "broken.onnx")
    printed = command("compare", DIGITS, "broken.onnx", "--dim", "batch=2", "--json", "c.json", code=1)
    result = accelrig.compare(Path(DIGITS), "broken.onnx", dim={"batch": 2}, json="own.json")
    saved = json.loads(Path("c.json").read_text())
    own = {"command": 0, "created_unix_s": 0}
    assert result.to_dict() | own == saved | own
    assert result.to_dict() == json.loads(Path("own.json").read_text())
    assert (result.verdict, result.passed, bool(result)) == ("fail", False, False)
    assert (
        result.culprits == saved["culprits"] != [] and "culprits" in dir(result) and not hasattr(result, "x")
    )
    assert str(result) == printed.rstrip("\n") == str(pickle.loads(pickle.dumps(result)))
    assert html.unescape(re.search('srcdoc="(.*)"', result._repr_html_(), re.S)[1]) == result.to_html()
    with raises(AssertionError, "^FAIL") as failure:
        accelrig.assert_matches(DIGITS, "broken.onnx", dim={"batch": 2})
    assert str(failure.exception) == str(result)

    fixed = accelrig.fix(DIGITS, "broken.onnx", output="fixed.onnx", max_rel_l2=1e-4, budget=600)
    assert fixed.met and fixed and [it["node"] for it in fixed.kept] == ["/block2/Conv"]
    assert accelrig.assert_matches(DIGITS, "fixed.onnx")

    tree = accelrig.dump(DIGITS, output_path="trees", dim={"batch": [1, 3]}, onnx_fusion_switch=False)
    assert tree.to_dict() == json.loads((tree.path / "manifest.json").read_text()) and len(tree.samples) == 2
    assert accelrig.assert_matches(DIGITS, tree).samples == 2

    times = accelrig.profile(DIGITS, requests=3, estimate=True, parts=2)
    assert (times.method, times.runs, len(times.operators), times.passed) == ("estimate", 3, 2, True)

    os.environ["NUM"] = "7"
    speed = accelrig.bench(
        DIGITS, feeding="queues", device="null", input_shape={"image": (4, 1, 28, 28)}, timeout=90
    )
    assert (speed.requests, speed.items, speed.feeding, speed.passed) == (10, 40, "queues", True)
    assert not accelrig.bench(DIGITS, slo=["p50=1h", "p50=1ns"]).passed
    search = accelrig.capacity(DIGITS, "p99=1ns", budget=0.5, streams=[1, 2], device="null:service=1ms")
    assert (search.passed, search.max_rate, len(search.settings)) == (False, None, 2)


def arrays_go_in_and_come_out():
    session = onnxruntime.InferenceSession(DIGITS)
    expected = np.stack([session.run(None, {"image": image})[0] for image in IMAGES])
    labels = expected.argmax(-1).ravel()
    for feed in [IMAGES, {"image": IMAGES.astype(">f8")}, list(IMAGES), {"image": np.asfortranarray(IMAGES)}]:
        result = accelrig.run(DIGITS, feed, labels=labels, check=True)
        np.testing.assert_allclose(result.outputs["probabilities"], expected, rtol=1e-5, strict=True)
        assert result.passed and result.accuracy["top1"] == 1
    assert accelrig.compare({"probabilities": expected}, result).passed
    assert "Reference: reference.npy" in str(accelrig.assert_matches(expected, expected * 1.001))
    assert not accelrig.compare(expected, expected[::-1] * 2).passed
    assert accelrig.compare(DIGITS, DIGITS, input_data={"image": IMAGES}).samples == 3

    save_model("-m.onnx", "g (float[1,N] a, float[1,N] b) => (float[1,N] file) { file = Sub(a, b) }")
    ragged = [np.full((1, length), request, np.float32) for request, length in enumerate([2, 2, 5])]
    for output in [None, "out.popef", "out.safetensors"]:
        result = accelrig.run("-m.onnx", {"a": ragged, "b": "ones"}, output=output)
        assert [each.tolist() for each in result.outputs["file"]] == [(each - 1).tolist() for each in ragged]
    assert accelrig.assert_matches({"file": [each - 1 for each in ragged]}, result).samples == 3
    assert accelrig.compare(ragged, ragged).samples == 3


def errors_have_their_kind():
    for error, phrase, call in [
        (ValueError, "absent.onnx", lambda: accelrig.bench("absent.onnx")),
        (ValueError, "requests.*at least 1$", lambda: accelrig.bench(DIGITS, requests=0)),
        (ValueError, "^feed1.npy: the shape", lambda: accelrig.run(DIGITS, np.zeros((5, 5), "f4"))),
        (ValueError, "real numbers", lambda: accelrig.run(DIGITS, np.zeros(2, "c8"))),
        (ValueError, "mask", lambda: accelrig.compare(np.ma.masked_equal([1, 2], 2), np.ones(2))),
        (ValueError, "include is empty", lambda: accelrig.dump(DIGITS, include=[])),
        (ValueError, "SHA-256", lambda: accelrig.bench(DIGITS, sha256={DIGITS: "0" * 64})),
        (TypeError, "did you mean 'requests'", lambda: accelrig.bench(DIGITS, request=5)),
        (TypeError, "True or False", lambda: accelrig.bench(DIGITS, verify="no")),
        (RuntimeError, "cannot run this model in f16", lambda: accelrig.bench(DIGITS, precision="f16")),
        (RuntimeError, "cannot write", lambda: accelrig.bench(DIGITS, json="/dev/full")),
    ]:
        raises(error, phrase, call)


def other_threads_run_and_ctrl_c_stops_a_job():
    """Each job is endless, and only another Python thread can stop it."""
    begun = threading.Event()
    handler = logging.Handler()
    handler.emit = lambda record: begun.set()
    logging.getLogger("accelrig").addHandler(handler)
    logging.getLogger("accelrig").setLevel(logging.INFO)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for endless in [
        lambda: accelrig.bench(DIGITS, duration="24h"),
        lambda: accelrig.capacity(DIGITS, "p99=1s", budget="24h"),
        lambda: accelrig.dump(DIGITS, input_data="many.npy"),
        lambda: accelrig.compare(DIGITS, DIGITS, input_data="many.npy"),
    ]:
        np.lib.format.open_memmap("many.npy", "w+", "u1", (1_000_000, 1, 1, 28, 28))
        begun.clear()
        threading.Thread(target=lambda: begun.wait() and os.kill(os.getpid(), signal.SIGINT)).start()
        raises(KeyboardInterrupt, "", endless)
    assert accelrig.bench(DIGITS).complete


def a_hang_times_out():
    """OpenVINO's request cannot be stopped, and is still running as Python exits."""
    limits = {"dim": {"N": 4}, "timeout": 0.2, "compile_timeout": 600}
    raises(RuntimeError, "timed out: ONNX Runtime", accelrig.compare, "loop.onnx", "loop.onnx", **limits)
    raises(RuntimeError, "timed out: OpenVINO", accelrig.dump, "loop.onnx", device="openvino", **limits)
    assert accelrig.bench(DIGITS, device="openvino").complete
    print("not lost")
    sys.exit(7)


def the_options_are_the_flags():
    # These are other spellings, or parameters of their own.
    debuggers = {"src_model", "dst_model", "dst_backend", "dump_data", "compare_method"}
    for name, options, others in [
        ("bench-callbacks", _options.BenchOptions, set()),
        ("real-data", _options.RunOptions, {"feed"}),
        ("capacity", _options.CapacityOptions, {"slo"}),
        ("offline-dump", _options.DumpOptions, {"model_path"}),
        ("compare", _options.CompareOptions, debuggers),
        ("profile", _options.ProfileOptions, set()),
        ("fix", _options.FixOptions, {"output"}),
    ]:
        flags = re.findall(
            r"(?:^ {2,6}(?:-\w, )?|\[alias\w*: )--([\w-]+)", command("accelrig", name, "-h"), re.M
        )
        assert {flag.replace("-", "_") for flag in flags} - {"help", "version"} - others == set(
            options.__annotations__
        ), name


for test in sys.argv[1:]:
    globals()[test]()
