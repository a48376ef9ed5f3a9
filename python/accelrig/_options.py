"""The keyword arguments of each function. Each is the flag of the same name."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Literal, TypeAlias, TypedDict

from numpy.typing import ArrayLike

File: TypeAlias = str | os.PathLike[str]
Strings: TypeAlias = str | Sequence[str]
# Seconds, or text such as "20ms".
Time: TypeAlias = float | str | timedelta
# A fraction, or text such as "5%".
Part: TypeAlias = float | str
# An array or a file for the only input, or one for each input by name.
# A list of arrays has one array for each request.
Data: TypeAlias = File | ArrayLike | Sequence[File] | Mapping[str, File | ArrayLike]


class _Device(TypedDict, total=False):
    precision: Literal["f32", "f16", "bf16"] | None
    compile_timeout: Time | None
    timeout: Time | None
    provider_option: Mapping[str, str | float] | Strings | None
    provider_library: File | None
    rank: int | None
    output_size: int | Sequence[int] | None
    input_shape: Mapping[str, Sequence[int]] | Strings | None
    dim: Mapping[str, int | str | Sequence[int]] | Strings | None
    input_data: Data | None
    seed: int | None
    preprocess: File | None
    resize: int | str | Sequence[int] | None
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] | None
    crop: int | str | Sequence[int] | None
    rescale: float | None
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    bgr: bool
    sha256: File | Sequence[File] | Mapping[File, str] | None


class _Judged(_Device, total=False):
    min_cosine: float | None
    max_rel_l2: float | None
    max_integer_differences: int | None
    max_nonfinite_mismatches: int | None
    atol: float | None
    rtol: float | None
    max_outside: int | None
    json: File | None
    html: File | None


class _Measured(_Judged, total=False):
    warmup: int | None
    anchor: str | None
    reference: File | None


class _OnEachDevice(_Measured, total=False):
    device: Strings | None
    threads: int | None
    requests: int | None
    streams: int | None
    inflight: int | None
    hlog: File | None


class _Workload(TypedDict, total=False):
    feed: Data | None
    arrivals: File | None
    arrivals_column: str | int | None
    arrivals_format: str | None
    max_batch_delay: Time | None
    lengths: File | int | Sequence[int] | None
    buckets: int | Sequence[int] | None
    pad_batches: bool
    verify: bool
    mismatch_dir: File | None


class BenchOptions(_OnEachDevice, _Workload, total=False):
    duration: Time | None
    until_stable: bool
    rate: float | None
    slo: Strings | None
    baseline: File | None
    tolerance: Part | None
    trace: File | None


class RunOptions(_OnEachDevice, total=False):
    output: File | None
    labels: File | ArrayLike | None
    feed_order: Literal["rows", "ids"] | None
    check: bool


class CapacityOptions(_Measured, _Workload, total=False):
    device: str | None
    threads: int | Sequence[int] | None
    streams: int | Sequence[int] | None
    demand: float | None
    headroom: Part | None
    price_per_hour: float | None
    budget: Time | None


class DumpOptions(_Device, total=False):
    device: str | None
    threads: int | None
    feed: Data | None
    output_path: File | None
    dym_shape_range: str | None
    onnx_fusion_switch: bool
    dump_inputs: bool
    include: Strings | None
    exclude: Strings | None


class CompareOptions(_Judged, total=False):
    device: str | None
    threads: int | None
    feed: Data | None
    model: File | None
    graph: File | None
    dtype: str | None
    whole: bool
    local_tolerance: float | None
    gate: str | None
    labels: File | ArrayLike | None
    feed_order: str | None
    kl: bool
    csv: File | None
    repro: File | None
    src_backend: str | None
    mark_outputs: Strings | None
    mark_io_mapping: Mapping[str, str] | Strings | None
    dump_dir: File | None


class FixOptions(_Device, total=False):
    device: str | None
    threads: int | None
    feed: Data | None
    max_rel_l2: float | None
    max_flips: Part | None
    max_accuracy_drop: Part | None
    labels: File | ArrayLike | None
    feed_order: Literal["rows", "ids"] | None
    budget: Time | None
    node_list: File | None
    json: File | None
    html: File | None


class ProfileOptions(_Device, total=False):
    device: str | None
    threads: int | None
    feed: Data | None
    requests: int | None
    warmup: int | None
    estimate: bool
    parts: int | None
    baseline: File | None
    tolerance: Part | None
    check: bool
    csv: File | None
    trace: File | None
    json: File | None
    html: File | None
