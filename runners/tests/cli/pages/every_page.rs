//! What holds for every kind of page.

use super::{COPY_STORED, browse, damaged_model};
use crate::support::Scratch;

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
                assert texts(page, 'td .name') == [name] and '<b>b.json' in page.title()
                [ring] = marks(chart(page, 'Error along the graph'), '.rings circle')
                assert tip_at(page, ring).startswith(name)
                assert '━<b>b.json' in texts(page, '.legend li') and name in texts(page, '.warning')
                assert texts(page, '.devices tbody th')[0] == name
            "
        ),
    );
}

#[test]
fn pages_are_titled_dated_and_legible_in_any_window_and_by_keyboard() {
    let scope = "/encoder/layer.11/attention/output/LayerNorm";
    let scratch =
        damaged_model(&format!("['{scope}/' + it for it in 'abc']"), &format!("'{scope}/Add_1_output_0'"));
    scratch.run(COPY_STORED).succeeds();
    browse(
        &scratch,
        "
        created = time.strftime('%Y-%m-%d %H:%M:%S UTC', time.gmtime(json.load(open('c.json'))['created_unix_s']))
        singles = ['c', 'bench', 'capacity', 'compile', 'devices', 'fix', 'profile', 'self-test']
        pages = [subprocess.check_output(['accelrig', 'report', it + '.json', '-o', '-'], text=True) for it in singles]
        titles = [it.split('<title>')[1].split('</title>')[0] for it in pages]
        assert titles[0].startswith('FAIL · Accuracy: bad.onnx') and titles[0].endswith(created), titles
        assert len({it.split(':')[0] for it in titles}) == 8, titles

        with drawn(*[it + '.json' for it in [*singles, 'merged', 'open-loop']]) as page:
            assert texts(page, '.summary a') == ['Benchmarks', 'Accuracy', 'Capacity', 'Compiled model', 'Devices', 'Fix', 'Profile', 'Self-test']
            assert texts(page, '.summary .outcome')[2].startswith('903 items / sec a device')
            assert page.locator('section').first.locator('tr:has-text(\"c.json\") .badge').all_inner_texts() == ['FAIL']
            dates = texts(page, '.measured')
            assert dates[0].startswith('Measured 2026-12-25 ') and dates[1:3] == ['Measured ' + created, 'Time of measurement not recorded']
            page.locator('.summary a', has_text='Capacity').click()
            assert texts(page, ':target h1') == ['Capacity capacity.json']

            page.locator('td .name').first.click()
            for scheme, width in [('light', 1280), ('dark', 800)]:
                page.emulate_media(color_scheme=scheme)
                page.set_viewport_size({'width': width, 'height': 900})
                found = page.evaluate(Path('legibility.js').read_text())
                assert found == {'scheme': scheme, 'faults': []}, found

            plots = page.locator('.chart:has(.plot)').all()
            assert len(plots) >= 6
            for figure in plots:
                figure.locator('.plot').focus()
                page.keyboard.press('Shift+Tab')
                read = []
                for key in ['Tab', 'ArrowRight', 'End']:
                    page.keyboard.press(key)
                    read += texts(figure, '[aria-live] .tip')
                ordered = tips(figure)
                second = next((it for it in ordered if it != ordered[0]), ordered[0])
                assert read == [ordered[0], second, ordered[-1]], read
        ",
    );
}

#[test]
fn a_pointer_that_leaves_a_chart_takes_its_own_tip_and_not_the_keyboards() {
    let scratch = Scratch::new();
    scratch.run(COPY_STORED).succeeds();
    browse(
        &scratch,
        "
        with drawn('capacity.json') as page:
            figure = page.locator('.chart:has(.rings)').first
            [ring] = marks(figure, '.rings circle')
            assert tip_at(page, ring).startswith('chosen')
            page.mouse.move(0, 0)
            assert texts(page, '.tip') == []

            # A chart that scrolls from under a resting pointer is left in the same way, a frame later.
            page.mouse.move(*ring)
            figure.locator('.plot').press('End')
            page.mouse.move(0, 0)
            assert texts(page, '.tip') == tips(figure)[-1:]

            assert tip_at(page, ring).startswith('chosen')
            page.mouse.move(0, 0)
            assert texts(page, '.tip') == []
        ",
    );
}
