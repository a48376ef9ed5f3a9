"""Open-loop load, capacity and --verify, beside queueing theory and MLPerf LoadGen."""

import argparse
import importlib
import os
import queue
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from side_by_side import RELEASE, ROOT, Word, accelrig, alternate, minilm, print_ratio, run, run_pieces

# It has no type stubs.
lg = importlib.import_module("mlperf_loadgen")

DIGITS = ROOT / "examples/digits.popef"
SLOW_NULL: list[Word] = [DIGITS, "--device", "null:service=2ms"]
Settings = argparse.Namespace


def theory(args: Settings) -> None:
    def measure(load: float) -> dict[str, Any]:
        flags: list[Word] = ["--rate", 500 * load, "-n", args.requests, "--seed", args.seed]
        return accelrig("bench-callbacks", *SLOW_NULL, *flags)

    # The device mostly sleeps, so the loads can run side by side.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for load, result in zip(args.loads, pool.map(measure, args.loads), strict=True):
            service, mean = result["service_ns"]["mean"], result["latency_ns"]["mean"]
            busy = 500 * load * service / 1e9
            if busy >= 1:
                sys.exit(f"the host is too busy: the null device took {service / 1e6:.1f} ms, not 2")
            expected = service * (1 + busy / (2 * (1 - busy)))
            title = f"Mean latency at {load:.0%} load over {result['requests']} requests / M/D/1"
            print_ratio(title, [mean / 1e6], [expected / 1e6], "0.90 to 1.10", "ms")


def capacity(args: Settings, *flags: Word) -> tuple[float, float]:
    """The confirmed rate, or 0, and the closed loop's. Prints the probes, where a host's stall shows."""
    result = accelrig("capacity", *flags, "--budget", args.budget, codes=(0, 1))
    probes = ", ".join(f"{it['rate']:.4g}: {it['latency_ns'] / 1e6:.1f}" for it in result["probes"])
    print(f"Probes, as rate: p99 in ms, in {result['elapsed_s']:.0f} s\n  {probes}")
    for warning in result["warnings"]:
        print(f"  Warning: {warning}")
    if result["reason"]:
        print(f"  No rate: {result['reason']}")
    return result["max_rate"] or 0.0, result["settings"][0]["peak_rate"]


def minilm_flags(args: Settings) -> list[Word]:
    return [minilm(), "--dim", f"sequence_length={args.tokens}", "--threads", args.threads]


def holds(args: Settings) -> None:
    flags = [*minilm_flags(args), "--slo", f"p99={args.limit}ms"]
    rate = args.rate
    if rate is None:
        rate, peak = capacity(args, *flags)
        if not rate:
            return
        print(f"MiniLM, capacity at p99 <= {args.limit} ms: {rate:.4g} a second (closed loop: {peak:.4g})")
    load: list[Word] = ["--rate", rate, "--duration", f"{args.seconds}s"]
    runs = [
        accelrig("bench-callbacks", *flags, *load, "--seed", 1 + n, codes=(0, 1)) for n in range(args.runs)
    ]
    if runs:
        held = sum(result["slo"][0]["met"] for result in runs)
        tails = ", ".join(f"{result['latency_ns']['p99'] / 1e6:.1f}" for result in runs)
        print(f"MiniLM at {rate:.4g} a second: held in {held} of {len(runs)} runs (target 9 of 10)")
        print(f"  p99 of each: {tails} ms")


def server_scenario(
    issue: Callable[[Any], None], rate: float, limit_ms: float, seconds: float, peak: bool
) -> str:
    """LoadGen's summary."""
    settings, logs = lg.TestSettings(), lg.LogSettings()
    settings.scenario = lg.TestScenario.Server
    settings.mode = lg.TestMode.FindPeakPerformance if peak else lg.TestMode.PerformanceOnly
    settings.server_target_qps, settings.server_target_latency_ns = rate, int(limit_ms * 1e6)
    settings.min_duration_ms, settings.min_query_count = int(seconds * 1e3), 100
    settings.server_find_peak_qps_decimals_of_precision = 0
    logs.enable_trace = False
    system = lg.ConstructSUT(issue, lambda: None)
    samples = lg.ConstructQSL(64, 64, lambda _: None, lambda _: None)
    with tempfile.TemporaryDirectory() as folder:
        logs.log_output.outdir = folder
        lg.StartTestWithLogSettings(system, samples, settings, logs)
        lg.DestroyQSL(samples)
        lg.DestroySUT(system)
        return (Path(folder) / "mlperf_log_summary.txt").read_text()


def figure(summary: str, title: str) -> float:
    return float(re.findall(rf"{re.escape(title)}\s*: ([\d.]+)", summary)[-1])


def loadgen_peak(args: Settings) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    session = onnxruntime.InferenceSession(minilm(), options, providers=["CPUExecutionProvider"])
    ids = np.random.default_rng(0).integers(0, 30522, (1, args.tokens))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    began = time.perf_counter()
    for _ in range(50):
        session.run(None, inputs)
    closed_loop = 50 / (time.perf_counter() - began)
    waiting: queue.SimpleQueue[int | None] = queue.SimpleQueue()

    def serve() -> None:
        while (query := waiting.get()) is not None:
            session.run(None, inputs)
            lg.QuerySamplesComplete([lg.QuerySampleResponse(query, 0, 0)])

    def issue(queries: Any) -> None:
        for query in queries:
            waiting.put(query.id)

    worker = threading.Thread(target=serve)
    worker.start()
    summary = server_scenario(issue, 0.3 * closed_loop, args.limit, args.seconds, peak=True)
    waiting.put(None)
    worker.join()
    rate, tail = (
        figure(summary, "Scheduled samples per second"),
        figure(summary, "99.00 percentile latency (ns)"),
    )
    verdict = re.findall(r"Result is : (\w+)", summary)[-1]
    print(f"MiniLM, LoadGen's peak at p99 <= {args.limit} ms: {rate:.4g} a second")
    print(f"  p99 {tail / 1e6:.1f} ms; LoadGen calls that run {verdict}")


def generator(args: Settings) -> None:
    def answer(queries: Any) -> None:
        lg.QuerySamplesComplete([lg.QuerySampleResponse(query.id, 0, 0) for query in queries])

    def theirs() -> float:
        """What LoadGen reaches when asked for too much, however late it then runs."""
        return figure(server_scenario(answer, 400_000, 1, 0.5, peak=False), "Completed samples per second")

    def ours() -> float:
        """Waiting runs from the due time to the start on the device, so it includes any lateness."""
        for rate in (4e6, 3e6, 2.5e6, 2e6, 1.5e6, 1e6, 7e5, 5e5, 2e5):
            result = accelrig(
                "bench-callbacks", DIGITS, "--device", "null", "--rate", rate, "--duration", "1s"
            )
            if result["waiting_ns"]["p99"] <= 1e6:
                return rate
        return 0.0

    rates = alternate(args.rounds, ours=ours, theirs=theirs)
    print_ratio(
        "Poisson rate held within 1 ms / LoadGen's", rates["ours"], rates["theirs"], ">= 10", "a second"
    )


def verify(args: Settings) -> None:
    flags: list[Word] = [
        minilm(),
        "--dim",
        "sequence_length=128",
        "--threads",
        args.threads,
        "--duration",
        "2s",
    ]
    results: list[dict[str, Any]] = []

    def rate(*more: Word) -> float:
        result = accelrig("bench-callbacks", *flags, *more)
        results.extend([result] if more else [])
        return float(result["items_per_sec"])

    rates = alternate(args.rounds, checked=lambda: rate("--verify"), plain=rate)
    print_ratio("MiniLM with --verify / without", rates["checked"], rates["plain"], ">= 0.97", "a second")
    idle = max(result["overhead_ns"] / result["service_ns"]["mean"] for result in results)
    print(f"MiniLM with --verify: the device waits for the harness at most {idle:.2%} of the time")


def ranks(_: Settings) -> None:
    line: list[Word] = [RELEASE / "real-data", DIGITS, ROOT / "examples/feed.popef", "--threads", 1, "-o"]
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(*line, folder / "alone.npz")
        run("mpirun", *as_root, "--host", "localhost:2", "-n", 2, *line, folder / "out.npz")
        accelrig("merge", *folder.glob("out.rank*.json"), "-o", folder / "all.npz")
        same = (folder / "alone.npz").read_bytes() == (folder / "all.npz").read_bytes()
    print(f"Two ranks merged, against one process: {'the same bytes' if same else 'DIFFERENT'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--loads", type=float, nargs="+", default=[0.5, 0.8], help="for theory")
    parser.add_argument("--requests", type=int, default=50_000, help="for theory")
    parser.add_argument("--seed", type=int, default=0, help="for theory")
    parser.add_argument("--budget", default="2m", help="for each capacity search")
    parser.add_argument("--tokens", type=int, default=32, help="for MiniLM under a limit")
    parser.add_argument("--threads", type=int, default=1, help="for MiniLM")
    parser.add_argument("--limit", type=float, default=100, help="MiniLM's p99, in ms")
    parser.add_argument("--rate", type=float, help="for holds: test this rate instead of searching")
    parser.add_argument("--runs", type=int, default=10, help="for holds")
    parser.add_argument("--seconds", type=float, default=10, help="of each run of holds and loadgen_peak")
    run_pieces(parser, theory, holds, loadgen_peak, generator, verify, ranks)


if __name__ == "__main__":
    main()
