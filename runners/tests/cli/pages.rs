//! `--html` and `accelrig report`, looked at in headless Chromium.

use crate::support::{FIXED, Scratch};

const BENCH: &str = "bench-callbacks m.onnx --device null:service=200us";

/// Runs a script that has the names of `browser.py` too.
#[track_caller]
fn browse(scratch: &Scratch, script: &str) {
    scratch.write("browser.py", include_str!("browser.py"));
    let indent = script.lines().nth(1).map_or("", |line| &line[..line.len() - line.trim_start().len()]);
    scratch.python(&format!("{indent}from browser import *\n{script}"));
}

/// `bad.onnx` has three wrong elements in the middle node's weight. The arguments are Python expressions.
fn damaged_model(node_names: &str, tensor_name: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.python(&format!(
        "
        h, nodes, middle = onnx.helper, {node_names}, {tensor_name}
        for path, errors in [('good.onnx', [0, 0, 0]), ('bad.onnx', [0.75, 3, -3.5])]:
            bias = np.ones(16, 'float32')
            bias[:3] += errors
            steps = [('Abs', ['x'], ['a']), ('Add', ['a', 'bias'], [middle]), ('Neg', [middle], ['y'])]
            ends = [[h.make_tensor_value_info(name, 1, [1, 16])] for name in 'xy']
            body = [h.make_node(*step, name=name) for step, name in zip(steps, nodes)]
            graph = h.make_graph(body, 'g', *ends, [numpy_helper.from_array(bias, 'bias')])
            onnx.save(h.make_model(graph, ir_version=10, opset_imports=[h.make_opsetid('', 18)]), path)
        "
    ));
    scratch.run("compare good.onnx bad.onnx --json c.json --html c.html").exits(1);
    scratch
}

fn scoped_model() -> Scratch {
    damaged_model("['/stem/Abs', '/block/inner/Add', '/head/Neg']", "'sum'")
}

#[test]
fn a_comparison_shows_its_culprit_in_the_chart_the_tree_and_the_table() {
    browse(
        &scoped_model(),
        "
        [culprit] = json.load(open('c.json'))['culprits']
        bins = [{'below': 1.0, 'count': 1}, {'below': 2.0, 'count': 0}, {'below': 4.0, 'count': 2}]
        assert culprit['error_histogram'] == {'equal': 13, 'nonfinite': 0, 'bins': bins}, culprit
        with opened('c.html') as page:
            expect(page.locator('h1 .badge')).to_have_text('FAIL')
            assert texts(page, '.node div') == ['/stem/Abs', 'bias', '/block/inner/Add', '/head/Neg']
            errors = chart(page, 'Its own errors, by size')
            bars = [tip_at(page, (x, box['y'])) for (x, _), box in
                    zip(marks(errors, 'rect'), [it.bounding_box() for it in errors.locator('rect').all()])]
            assert bars == ['1 off by 0 to 1.00', '2 off by 2.00 to 4.00'], bars

            assert texts(page, '.tree [open] > summary b') == ['block/', 'inner/']
            assert texts(page, '.tree .leaf .link') == ['Add']
            page.locator('.tree summary', has_text='head/').click()
            page.locator('.tree .link', has_text='Neg').click()
            assert texts(page, 'td .name') == ['y']

            search = page.get_by_label('Search')
            for query, found in [('ABS', ['a']), ('add bias', ['sum']), ('nothing', []), ('', ['sum', 'y', 'a'])]:
                search.fill(query)
                assert texts(page, 'td .name') == found, query
            page.locator('th.index button').click()
            assert texts(page, 'td .name') == ['a', 'sum', 'y']
            page.get_by_label('Status').select_option('fail')
            assert texts(page, 'td .name') == ['y']

            [ring] = marks(chart(page, 'Error along the graph'), 'circle[r=\"14\"]')
            error = format(culprit['local_error'], '.3f')
            assert tip_at(page, ring) == f'sum\\naccumulated {error}, local {error}'
            page.mouse.click(*ring)
            assert texts(page, 'td .name') == ['sum']
        ",
    );
}

#[test]
fn names_stay_text() {
    const HOSTILE: &str = r#"'</script><!--<script><img src=x onerror=alert(1)>"\'&amp;'"#;
    let scratch = damaged_model(&format!("[{HOSTILE} + it for it in ['a', '', 'c\\u202e\\n']]"), HOSTILE);
    scratch
        .run("bench-callbacks good.onnx --device null --json b.json; accelrig devices --json d.json")
        .succeeds();
    // Every free string of the other kinds too.
    scratch.python(&format!(
        "
        def spoil(it, key=''):
            if isinstance(it, dict):
                return {{key: spoil(value, key) for key, value in it.items()}}
            if isinstance(it, list):
                return [spoil(value, key) for value in it]
            return {HOSTILE} if isinstance(it, str) and key not in ('kind', 'feeding', 'hdr') else it
        for name in ['b.json', 'd.json']:
            Path('<b>' + name).write_text(json.dumps(spoil(json.load(open(name)))))
        "
    ));
    scratch.run("accelrig report c.json b.json '<b>b.json' '<b>d.json' -o all.html").succeeds();
    browse(
        &scratch,
        &format!(
            "
            name = {HOSTILE}
            with opened('all.html') as page:
                assert page.locator('img, script:not([type])').count() == 1
                assert texts(page, '.node div') == [name + 'a', 'bias', name, name + r'c\\u{{202e}}\\n']
                assert texts(page, '.tree [open] > summary b') == ['</']
                page.get_by_label('Search').fill('</script> bias')
                assert texts(page, 'td .name') == [name]
                [ring] = marks(chart(page, 'Error along the graph'), 'circle[r=\"14\"]')
                assert tip_at(page, ring).startswith(name)
                assert '━<b>b.json' in texts(page, '.legend li') and name in texts(page, '.warning')
                assert texts(page, '.devices tbody th')[0] == name
            "
        ),
    );
}

#[test]
fn twenty_thousand_tensors_load_and_filter() {
    let scratch = scoped_model();
    scratch.python(
        "
        result = json.load(open('c.json'))
        healthy, blamed, _ = result['tensors']
        healthy = {key: healthy[key] for key in ['op', 'status', 'huge']}
        rows = [{**healthy, 'name': f't{at}_', 'node': f'/block/inner/n{at}'} for at in range(20000)]
        rows[12345] = blamed
        json.dump({**result, 'tensors': rows}, open('big.json', 'w'))
        ",
    );
    scratch.run("accelrig report big.json").succeeds().prints("report.html");
    browse(
        &scratch,
        "
        with opened('report.html') as page:
            assert page.locator('*').count() < 5000
            assert texts(page, 'output') == ['20,000 of 20,000']
            assert texts(page, '.tree .leaf:has(.culprit) .link') == ['Add']
            [ring] = marks(chart(page, 'Error along the graph'), 'circle[r=\"14\"]')
            assert tip_at(page, ring).startswith('sum')
            page.get_by_label('Search').fill('t19999_')
            assert texts(page, 'td .name') == ['t19999_']
            page.get_by_label('Search').fill('99_')
            assert texts(page, 'output') == ['200 of 20,000']
            page.locator('.tensors .more').click()
            page.locator('.tree .more').click()
            assert [page.locator(it).count() for it in ['td .name', '.leaf']] == [150, 301]
        ",
    );
}

#[test]
fn a_failure_that_has_no_norm_is_never_drawn_as_small() {
    let scratch = Scratch::new();
    scratch.python(
        "
        np.savez('a.npz', nan=[1.0, 2.0], shape=[1.0, 2.0], same=[1.0, 2.0])
        np.savez('b.npz', nan=[1.0, np.nan], shape=[1.0, 2.0, 3.0], same=[1.0, 2.0])
        ",
    );
    scratch.run("compare a.npz b.npz --whole --html c.html").exits(1);
    browse(
        &scratch,
        "
        with opened('c.html') as page:
            assert texts(page, '.tensors td:nth-child(5)') == ['∞', '∞', '0']
            assert '✕fails with no figure' in texts(page, '.legend li')
        ",
    );
}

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
            assert all(it.locator('polyline[stroke=\"#2563EB\"]').count() for it in page.locator('.chart').all())
            cells, curve = texts(page, '.runs td.number'), tips(chart(page, 'Latency by percentile'))
            assert [cell.endswith('*') for cell in cells[3:]] == [False, False, False, True, False]
            assert f'latency\\np99: {cells[5]}' in curve and f'latency\\nmax: {cells[7]}' in curve, (cells, curve)
            assert all(('unsupported' in it) for it in curve if 'p99.8' in it) and any('p99.8' in it for it in curve)
        with opened('all.html') as page:
            rows = texts(page, '.runs td.wide')
            assert [row.split()[0] for row in rows] == ['●first.json', '●second.json', '●hung.json']
            assert texts(page, 'h1 .badge') == ['1 incomplete', '1 failed a check', '3 with warnings']
            assert 'FAILED A CHECK' in rows[1] and 'INCOMPLETE' in rows[2]
            for phrase in ['differ in: ', 'Limit p50', 'p99 needs 459', 'Incomplete (timed out']:
                assert any(phrase in it for it in texts(page, '.warning')), phrase
            assert len(marks(chart(page, 'Throughput across runs'), 'circle')) == 2
            assert {it.split()[0] for it in tips(chart(page, 'Latency by percentile'))} == {'first.json', 'second.json'}
        ",
    );
}

#[test]
fn capacity_shows_the_limit_and_the_chosen_point_or_why_there_is_none() {
    let scratch = Scratch::with_model(FIXED, "");
    scratch
        .run("accelrig capacity m.onnx --device null:service=2ms --slo p99=1ms --budget 1s --json c.json --html c.html")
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
        ",
    );
    scratch.run("accelrig report found.json").succeeds();
    browse(
        &scratch,
        "
        with opened('c.html') as page:
            assert texts(page, 'h1 .badge') == ['NO RATE']
            assert texts(page, '.warning.bad') == [json.load(open('c.json'))['reason']]
        with opened('report.html') as page:
            figure = chart(page, 'Throughput against latency')
            assert texts(page, '.tiles dd') == ['200', '800 µs', '–', '6']
            [ring], [limit, *_] = marks(figure, 'circle[r=\"14\"]'), marks(figure, 'polyline[stroke=\"#DC2626\"]')
            low, chosen, over = marks(figure, 'circle[r=\"7\"]')
            assert_allclose(ring, chosen, atol=1)
            assert_allclose((low[1] - limit[1]) / (low[1] - chosen[1]), np.log2(2.5), atol=0.03)
            assert over[1] < limit[1] and tip_at(page, ring) == 'chosen\\n200 items / sec: 800 µs'
        ",
    );
}

#[test]
fn every_command_that_saves_json_saves_a_page() {
    let scratch = Scratch::new();
    let overview = scratch.run("accelrig --help");
    let lines = overview.succeeds().stdout.lines().filter_map(|line| line.strip_prefix("  "));
    let commands =
        lines.filter(|line| line.starts_with(char::is_alphabetic)).filter_map(|it| it.split(' ').next());
    let helps = commands.map(|command| scratch.run(&format!("accelrig help {command}")).stdout);
    let with_json: Vec<_> = helps.filter(|help| help.contains("--json <FILE>")).collect();
    assert!(with_json.len() >= 7, "{with_json:?}");
    with_json.iter().for_each(|help| assert!(help.contains("--html <FILE>"), "{help}"));
}

#[test]
fn bad_results_are_refused_in_one_line_and_nothing_is_lost() {
    let scratch = scoped_model();
    scratch.run("bench-callbacks good.onnx --json b.json; mkdir folder").succeeds();
    scratch.python(
        "
        text = open('c.json').read()
        result, bench = json.loads(text), json.load(open('b.json'))
        for name, content in {
            'newer': {'schema': 2, 'kind': 'compare'}, 'other': {'schema': 1, 'kind': 'unpacked'},
            'lying': {**result, 'verdict': 'pass'}, 'typed': {**result, 'tensors': 'x\\n' * 999},
            'counts': {**bench, 'requests': 11}, 'foreign': {'name': 'x'}, 'list': [1, 'compare'],
        }.items():
            json.dump(content, open(name + '.json', 'w'))
        Path('cut.json').write_text(text[:len(text) // 2])
        Path('empty.json').write_text('')
        Path('windows.json').write_text(text.replace('\\n', '\\r\\n'), encoding='utf-16')
        ",
    );
    let page = scratch.read("c.html");
    for (file, phrase) in [
        ("newer.json", "schema 2, and this accelrig reads up to 1; upgrade accelrig"),
        ("other.json", "kind 'unpacked'"),
        ("list.json", "is not a result"),
        ("lying.json", "passes, yet lists failures"),
        ("typed.json", "is damaged"),
        ("counts.json", "does not hold its requests"),
        ("foreign.json", "`schema`"),
        ("cut.json", "is damaged"),
        ("empty.json", "is not a result"),
        ("absent.json", "No such file"),
        ("folder", "is a folder"),
        ("good.onnx", "--json"),
    ] {
        scratch.run(&format!("accelrig report c.json {file} -o c.html")).refuses(&[file, phrase]);
    }
    scratch.run("accelrig report c.html -o c.html").refuses(&["is an input"]);
    scratch.run("accelrig report -o b.json c.json").refuses(&["b.json", ".html"]);
    scratch.run("compare good.onnx bad.onnx --html bad.onnx").refuses(&["is an input"]);
    scratch.run("bench-queues good.onnx --html c.html --json c.html").refuses(&["two outputs"]);
    scratch.run("accelrig devices --html c.html --json c.html").refuses(&["two outputs"]);
    assert!(scratch.read("c.html") == page);

    scratch.run("mv windows.json c.json; accelrig report c.json").succeeds();
    assert!(scratch.read("report.html") == page, "--html and report draw the same page");
}
