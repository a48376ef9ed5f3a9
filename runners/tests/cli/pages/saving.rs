//! Which commands save a page, and which results `accelrig report` refuses.

use super::scoped_model;
use crate::support::Scratch;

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
            'gated': {**result, 'verdict': 'pass', 'gate': 'outputs', 'culprits': [], 'outputs': []},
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
    scratch.run("accelrig report gated.json").succeeds();
    scratch.run("accelrig report c.html -o c.html").refuses(&["is an input"]);
    scratch.run("accelrig report -o b.json c.json").refuses(&["b.json", ".html"]);
    scratch.run("compare good.onnx bad.onnx --html bad.onnx").refuses(&["is an input"]);
    scratch.run("bench-queues good.onnx --html c.html --json c.html").refuses(&["two outputs"]);
    scratch.run("accelrig devices --html c.html --json c.html").refuses(&["two outputs"]);
    assert!(scratch.read("c.html") == page);

    scratch.run("mv windows.json c.json; accelrig report c.json").succeeds();
    assert!(scratch.read("report.html") == page, "--html and report draw the same page");
}
