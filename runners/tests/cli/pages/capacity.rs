//! The page of a capacity search.

use super::browse;
use crate::support::{FIXED, Scratch};

#[test]
fn capacity_shows_the_limit_and_the_chosen_point_or_why_there_is_none() {
    let scratch = Scratch::with_model(FIXED, "");
    scratch
        .run("accelrig capacity m.onnx --device null:service=2ms --slo p99=1ms --budget 1s --json c.json")
        .exits(1);
    // A real answer would depend on the machine's load.
    scratch.python(
        "
        tuning = {'batch': 2, 'streams': 1, 'threads': None, 'dims': []}
        probes = [{**tuning, 'rate': rate, 'latency_ns': time, 'arrivals': 500, 'saturated': False, 'held': time < 1e6}
                  for rate, time in [(100, 400000), (200, 800000), (300, 3000000)]]
        answer = {'max_rate': 200, 'latency_ns': 800000, 'best': tuning, 'reason': None}
        answer |= {'demand': 900, 'devices_needed': 6, 'probes': probes, 'frontier': probes}
        json.dump({**json.load(open('c.json')), **answer}, open('found.json', 'w'))
        json.dump({**json.load(open('c.json')), 'probes': probes}, open('tried.json', 'w'))
        ",
    );
    scratch.run("accelrig report found.json").succeeds();
    browse(
        &scratch,
        "
        with drawn('tried.json') as page:
            assert texts(page, 'h1 .badge') == ['NO RATE']
            assert page.locator('.plot').count() == 1 and 'confirmed' not in page.inner_text('body')
            assert texts(page, '.warning.bad') == [json.load(open('c.json'))['reason']]
        with opened('report.html') as page:
            figure = chart(page, 'Throughput against latency')
            assert texts(page, '.tiles dd') == ['200', '800 µs', '–', '6']
            [ring], [limit] = marks(figure, '.rings circle'), marks(figure, '.limit line')
            low, chosen, over = marks(figure, '.dots circle')
            assert_allclose(ring, chosen, atol=1)
            assert_allclose((low[1] - limit[1]) / (low[1] - chosen[1]), np.log2(2.5), atol=0.03)
            assert over[1] < limit[1] and tip_at(page, ring) == 'chosen\\n200 items / sec: 800 µs'
        ",
    );
}
