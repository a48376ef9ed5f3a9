//! Ten times the feed, graph and request count. `benches/scale.py` shows the times.

use super::compile;
use crate::support::Scratch;

#[derive(Debug)]
struct Cost {
    work: u64,
    peak_mib: u64,
}

/// The costs of a line with `$N` as each of `sizes`.
fn costs<const COUNT: usize>(
    scratch: &Scratch,
    line: &str,
    code: i32,
    sizes: [usize; COUNT],
) -> [Cost; COUNT] {
    let costs = sizes.map(|size| {
        scratch.run(&format!("rm -f work; N={size}; LD_PRELOAD=$PWD/work.so {line}")).exits(code);
        let text = String::from_utf8(scratch.read("work")).unwrap();
        let (work, peak_kib) = text.split_once(' ').unwrap();
        Cost { work: work.parse().unwrap(), peak_mib: peak_kib.parse::<u64>().unwrap() >> 10 }
    });
    eprintln!("{line}: {costs:?}");
    costs
}

/// `sizes` are a tiny one, which shows the cost of starting, the usual one, and ten times that.
#[track_caller]
fn assert_scales(scratch: &Scratch, line: &str, code: i32, sizes: [usize; 3], more_mib: u64) {
    let [start, usual, tenfold] = costs(scratch, line, code, sizes);
    // Linear work gives about 10, and quadratic work up to 100.
    let allowed = 13 * usual.work.saturating_sub(start.work) + start.work * 5 / 4;
    assert!(tenfold.work <= allowed, "{line}: {start:?}, {usual:?}, {tenfold:?}");
    assert!(tenfold.peak_mib <= usual.peak_mib + more_mib, "{line}: {usual:?}, {tenfold:?}");
}

#[test]
fn a_feed_is_never_held_in_memory() {
    // A request is 128 KiB, so the large feed is 125 MiB.
    let scratch = Scratch::with_model(
        "g (float[1,32768] x) => (float[1,32768] y) { y = Neg(x) }",
        "for n in 2, 100, 1000: np.savez(f'x{n}.npz', x=np.ones((n, 1, 32768), 'f'))",
    );
    compile(&scratch, "work");
    for line in [
        "accelrig popef pack --feed x$N.npz -o x$N.popef",
        "accelrig popef dump x$N.popef",
        "real-data m.onnx x$N.npz -o y$N.popef --threads 1",
        "real-data m.onnx x$N.popef -o y$N.npz --threads 1",
    ] {
        assert_scales(&scratch, line, 0, [2, 100, 1000], 30);
    }
}

#[test]
fn a_feed_of_many_shapes_takes_linear_work() {
    let scratch = Scratch::with_model(
        "g (float[1,L] x) => (float[1,L] y) { y = Neg(x) }",
        "for n in 2, 300, 3000: np.savez(f'x{n}.npz', **{f'x/{i}': ramp(1, 1 + i % 7) for i in range(n)})",
    );
    compile(&scratch, "work");
    for line in [
        "real-data m.onnx x$N.npz -o y$N.popef --threads 1",
        "real-data m.onnx x$N.npz -o y$N.npz --threads 1",
        "accelrig popef dump y$N.popef",
        "compare y$N.npz y$N.popef",
    ] {
        assert_scales(&scratch, line, 0, [2, 300, 3000], 30);
    }
}

#[test]
fn a_feed_of_many_names_takes_linear_work() {
    let scratch = Scratch::new();
    scratch
        .python("for n in 2, 200, 2000: np.savez(f'x{n}.npz', **{f'k{i:05}': ramp(2, 3) for i in range(n)})");
    compile(&scratch, "work");
    assert_scales(&scratch, "compare x$N.npz x$N.npz", 0, [2, 200, 2000], 30);
}

#[test]
fn a_graph_takes_linear_work() {
    let scratch = Scratch::new();
    scratch.python(
        r"
        for n in 4, 200, 2000:
            layer = '[m{0:05}] a{0:05} = Mul(t{0:05}, w{0:05}) [n{0:05}] t{1:05} = Neg(a{0:05})\n'
            nodes = ''.join(layer.format(i, i + 1) for i in range(n // 2))
            weights = ', '.join(f'float[2] w{i:05} = {{1, -1}}' for i in range(n // 2))
            head = f'g (float[1,2] t00000) => (float[1,2] t{n // 2:05})'
            save_model(f'm{n}.onnx', f'{head} <{weights}> {{ {nodes} }}')
            edit_model(f'm{n}.onnx', f'bad{n}.onnx', w00001=lambda w: w * 2)
        ",
    );
    compile(&scratch, "work");
    for (line, code) in [
        ("accelrig model print m$N.onnx --level tensor", 0),
        ("accelrig model modify m$N.onnx --sort -o sorted.onnx", 0),
        ("offline-dump --model_path bad$N.onnx -o tree$N", 0),
        ("compare m$N.onnx tree$N --json r.json --csv r.csv --html r.html", 1),
    ] {
        assert_scales(&scratch, line, code, [4, 200, 2000], 80);
    }
    assert_eq!(crate::support::culprits(&scratch.json("r.json")), ["m00001"]);
}

#[test]
fn more_requests_take_no_more_memory_and_no_more_allocations() {
    let scratch = Scratch::new();
    compile(&scratch, "work");
    for benchmark in crate::support::BENCHMARKS {
        let line = format!("{benchmark} examples/digits.popef --device null -n $N --json r.json");
        let [usual, tenfold] = costs(&scratch, &line, 0, [10_000, 100_000]);
        assert!(tenfold.peak_mib <= usual.peak_mib + 4, "{usual:?}, {tenfold:?}");
        assert!(tenfold.work < usual.work + 9000, "{usual:?}, {tenfold:?}");
    }
}
