//! The pages of benchmarks.

use super::{COPY_STORED, browse};
use crate::support::{FIXED, Scratch};

const BENCH: &str = "bench-callbacks m.onnx --device null:service=200us";

#[test]
fn benchmarks_are_overlaid_in_the_order_measured_with_their_doubts() {
    let scratch = Scratch::with_model(FIXED, "");
    scratch.run(&format!("{BENCH} -n 1000 --json first.json --html first.html")).succeeds();
    scratch.run(&format!("{BENCH} -n 10 --slo p50=1us --json second.json")).exits(1);
    scratch
        .run("bench-queues m.onnx --device null:service=1h --warmup 0 --timeout 50ms --json hung.json")
        .exits(3);
    scratch.run("accelrig report hung.json second.json first.json -o all.html").succeeds();
    browse(
        &scratch,
        "
        first = json.load(open('first.json'))
        course = first['course']
        assert sum(it['requests'] for it in course) == 1000 and len(course) <= 41
        assert round(sum(it['items_per_sec'] * (it['end_s'] - it['start_s']) for it in course)) == 2000
        assert max(it['max_ns'] for it in course) == first['latency_ns']['max']
        with opened('first.html') as page:
            assert texts(page, 'figcaption') == ['Latency by percentile', 'Latency over time', 'Throughput over time']
            assert all(it.locator('[style*=blue] polyline').count() for it in page.locator('.chart').all())
            cells, curve = texts(page, '.runs td.number'), tips(chart(page, 'Latency by percentile'))
            assert [cell.endswith('*') for cell in cells[3:]] == [False, False, False, True, False]
            assert f'latency\\np99: {cells[5]}' in curve and f'latency\\nmax: {cells[7]}' in curve, (cells, curve)
            assert all(('unsupported' in it) for it in curve if 'p99.8' in it) and any('p99.8' in it for it in curve)
        with opened('all.html') as page:
            rows = texts(page, '.runs td.wide')
            assert [row.split()[0] for row in rows] == ['●first.json', '●second.json', '●hung.json']
            assert texts(page, 'h1 .badge') == ['1 incomplete', '1 failed a check', '3 with warnings']
            remarks = texts(page, '.remarks')
            assert 'FAILED A CHECK' in remarks[1] and 'INCOMPLETE' in remarks[2]
            assert not any('hung.json' in it for it in texts(page, '.findings p'))
            for phrase in ['Limit p50', 'p99 needs 459', 'Incomplete (timed out']:
                assert any(phrase in it for it in texts(page, '.warning')), phrase
            assert len(marks(chart(page, 'Throughput'), 'circle')) == 2
            assert {it.split()[0] for it in tips(chart(page, 'Latency by percentile'))} == {'first.json', 'second.json'}
        ",
    );
}

#[test]
fn each_run_keeps_its_colour_and_only_runs_of_one_thing_make_a_trend() {
    let scratch = Scratch::new();
    scratch.run(COPY_STORED).succeeds();
    browse(
        &scratch,
        "
        stored, paced = json.load(open('bench.json')), json.load(open('open-loop.json'))
        runs = [('slow', 'cpu', 1000, 0), ('fast', 'npu', 4000, 0), ('again', 'cpu', 1010, 0.2)]
        for at, (name, device, rate, noise) in enumerate(runs):
            median = round(1e9 / rate)
            json.dump(stored | {
                'device': device, 'items_per_sec': rate, 'latency_ns': stored['latency_ns'] | {'p50': median},
                'latency_bounds_ns': {}, 'window_requests_per_sec': [1 - noise, 1, 1 + noise], 'unsupported_percentiles': [],
                'window': {'start_unix_s': at, 'end_unix_s': at + 1},
                'slo': [{'percentile': 99, 'limit_ns': 2 * median, 'measured_ns': 1, 'met': True, 'confident': True}],
            }, open(name, 'w'))
        json.dump(paced | {'items_per_sec': 9000}, open('paced', 'w'))
        with drawn('fast', 'slow') as page:
            assert texts(page, '.findings p') == [
                'Throughput: fast is faster than slow by a factor of 4.00 (4,000 against 1,000 items / sec).',
                'Median latency: fast is faster than slow by a factor of 4.00 (250 µs against 1.00 ms).',
                'The runs differ in: device.',
            ]
            assert texts(page, '.remarks .setting:has(b)') == ['device cpu', 'device npu']
            own = colours(page, '.runs .key')
            assert len(set(own)) == 2 and colours(page, '.bar') == 3 * own and not page.locator('.trend').count()
            assert texts(page, '.bars .name') == 3 * ['slow', 'fast']
            for name, colour in zip(['slow', 'fast'], own):
                assert set(colours(page, f'.legend li:has-text(\"{name}\") .key')) == {colour}
            percentiles = chart(page, 'Latency by percentile')
            assert texts(percentiles, 'li')[2:] == ['⋯limit of slow: p99 <= 2.00 ms', '⋯limit of fast: p99 <= 500 us']
            assert colours(percentiles, '.limit line') == own
        with drawn('slow', 'fast', 'again') as page:
            assert colours(page, '.trend circle') == 3 * colours(page, '.runs .key')
            median = chart(page, 'Median latency')
            [line], (first, _, last) = marks(median, 'polyline'), marks(median, 'circle')
            assert_allclose(line, np.mean([first, last], 0), atol=1)
        with drawn('slow', 'again') as page:
            assert texts(page, '.findings p')[0].endswith('but that is within the noise.')
        with drawn('slow', 'paced') as page:
            assert [it.split(':')[0] for it in texts(page, '.findings p')] == ['Median latency', 'The runs differ in']
        ",
    );
}
