//! The page of a comparison.

use super::{browse, scoped_model};
use crate::support::Scratch;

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
            assert texts(page, 'td .name') == ['sum', 'y']

            [ring] = marks(chart(page, 'Error along the graph'), '.rings circle')
            error = format(culprit['local_error'], '.3f')
            assert tip_at(page, ring) == f'sum\\naccumulated {error}, local {error}'
            page.mouse.click(*ring)
            assert texts(page, 'td .name') == ['sum']
        ",
    );
}

#[test]
fn outputs_come_first_and_the_table_shows_what_its_controls_say() {
    let scratch = Scratch::with_model(
        "g (float[4,3] x) => (float[4,3] y) <float[3] w = {1, 1, 1}> { s = Mul(x, w) y = Relu(s) }",
        "
        save_model('bad.onnx', 'g (float[4,3] x) => (float[4,3] y) <float[3] w = {1, 1, 4}> { s = Mul(x, w) y = Relu(s) }')
        np.save('x.npy', np.float32([[3, 2, 1], [9, 1, 2], [1, 2, 5], [1, 9, 1]]))
        np.savetxt('labels.txt', [0, 0, 2, 1])
        ",
    );
    scratch.run("compare m.onnx bad.onnx --input_data x.npy --labels labels.txt --html c.html").exits(1);
    browse(
        &scratch,
        "
        with opened('c.html') as page:
            assert page.locator('.card').first.locator('.outputs').count() == 1
            assert texts(page, '.outputs th') == ['Model output', 'Status', 'Relative L2', 'Expected from rounding',
                'Flipped predictions', 'Reference accuracy', 'Target accuracy']
            name, status, error, _, *rest = texts(page, '.outputs tr:first-child td')
            assert [name, status, error, *rest] == ['y float32 [4, 3]', 'fail', '1.14', '1 of 4', '100.00%', '75.00%']

            assert texts(page, '.tensors th.accumulated') == ['Relative L2']
            assert texts(page, 'td:has(.role:text(\"output\")) .name') == ['y']
            search, status = page.get_by_label('Search'), page.get_by_label('Status')
            for kind, found in [('output', ['y']), ('culprit', ['s']), ('fail', ['s', 'y'])]:
                status.select_option(kind)
                assert texts(page, 'td .name') == found, kind
            page.locator('td .name').first.press('Enter')
            assert texts(page, '.tensors dd')[0] == '[2, 2]: target 20.0, reference 5.0'

            search.fill('relu')
            page.locator('th.name button').click()
            page.goto('about:blank')
            page.go_back()
            assert [search.input_value(), status.input_value()] == ['relu', 'fail']
            assert texts(page, '[aria-sort]') == ['Tensor'] and texts(page, 'td .name') == ['y']

            plot = chart(page, 'Error along the graph').locator('.plot')
            plot.press('End')
            plot.press('Enter')
            assert search.input_value() == '\"y\"' and page.locator('td .name:focus').inner_text() == 'y'
            assert texts(page, '.tensors dt')[0] == 'Worst element'
        ",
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
            [ring] = marks(chart(page, 'Error along the graph'), '.rings circle')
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
            for name in page.locator('td .name').all():
                name.click()
            assert '[1]: target NaN, reference 2.0' in texts(page, '.tensors dd')
            assert any(it.startswith('float64 [2]; on the target float64 [3]') for it in texts(page, 'td .faint'))
            assert '✕fails with no figure' in texts(page, '.legend li')
        ",
    );
}
