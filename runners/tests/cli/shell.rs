//! `accelrig shell`: precision_tool's walk-through, its other commands, and the prompt on a terminal.

use accelrig_testkit::ascend_sample;

use crate::support::Scratch;

/// A precision_data folder with no graph. The NPU's `net/conv2` is wrong, and its dump is in NC1HWC0.
const PRECISION_DATA: &str = "
def shape(number, dims):
    return field(number, field(1, b''.join(map(varint, dims))))
npu, tf = Path('precision_data/npu/debug_0/dump/20240101120000/0/net/1/0'), Path('precision_data/tf/dump')
for folder in npu, tf, npu.parents[4] / '20230101120000':
    folder.mkdir(parents=True)
for task, name in enumerate(['net/conv1', 'net/conv2', 'net/out']):
    right = ramp(1, 2, 4, 3) + task
    left = right[:, ::-1] if name == 'net/conv2' else right
    blocks = np.zeros((1, 1, 2, 4, 16), 'float32')
    blocks[:, 0, ..., :3] = left
    origin = field(4, field(1, name.encode()) + field(4, 1))
    output = field(1, 1) + field(2, 3) + shape(3, blocks.shape) + origin + field(6, blocks.nbytes) + shape(7, left.shape)
    header = field(1, b'2.0') + field(3, output) + field(6, name.encode())
    stem, time = name.replace('/', '_'), 1700000000000000 + task
    (npu / f'Conv2D.{stem}.{task}.1.{time}').write_bytes(len(header).to_bytes(8, 'little') + header + blocks.tobytes())
    np.save(tf / f'{stem}.0.{time}.npy', right)
";

/// Dumps of a model in `good`, and in `bad` of a copy whose node `scale` has a wrong weight.
fn two_trees() -> Scratch {
    let scratch = Scratch::with_model(
        "g (float[1,4] x) => (float[1,4] y) <float[4] w = {1, 2, 3, 4}> {
            [first] a = Exp(x) [scale] b = Mul(a, w) [last] y = Neg(b) }",
        r#"
        np.save('w.npy', np.float32([4, -3, 2, 1]))
        model = onnx.load('m.onnx')
        model.graph.node[0].name = '=a "b"; \\N&lt;\x1b[2J'
        onnx.save(model, 'm.onnx')
        "#,
    );
    let dumps = "accelrig model modify m.onnx --update w=w.npy -o bad.onnx
        offline-dump --model_path m.onnx -o good; offline-dump --model_path bad.onnx -o bad";
    scratch.run(dumps).succeeds();
    scratch
}

#[test]
fn the_walk_through_finds_the_first_operator_under_the_threshold() {
    let scratch = Scratch::new();
    scratch.python(PRECISION_DATA);
    scratch.run("accelrig shell -c vcs").refuses(&["run `ac -c`"]);
    scratch.run("accelrig shell -c ac").succeeds().prints("in 0 of the target's 3 tensors");
    scratch
        .run("echo 'ac -c' | accelrig shell")
        .exits(1)
        .prints("FAIL")
        .remarks("20240101120000, the last of 2");
    let expected = scratch.python(
        "
        import csv
        [path] = Path('precision_data/temp/vector_compare').glob('*/result_*.csv')
        first = next(row for row in csv.DictReader(path.open()) if float(row['CosineSimilarity']) < 0.98)
        right = ramp(1, 2, 4, 3) + 1
        cosine = f'{(right * right[:, ::-1]).sum() / (right * right).sum():.6f}'
        assert (first['NPUDump'], first['CosineSimilarity']) == ('net_conv2', cosine), first
        print(path.name, cosine)
        ",
    );
    let (file, cosine) = expected.split_once(' ').unwrap();
    for command in ["vcs".into(), format!("vcs -f {file} -c 0.98 -l 1")] {
        let run = scratch.run(&format!("accelrig shell precision_data -c '{command}'"));
        run.exits(1).prints("1 of 3 operators").prints("  Left: net_conv2\n  Right: net_conv2\n  Input:");
        run.prints(&format!("  Output:\n    - [0]{cosine}"));
    }
    scratch.run("accelrig shell -c culprits").refuses(&["--model"]);
}

#[test]
fn npu_dumps_are_listed_printed_compared_and_converted() {
    let scratch = Scratch::new();
    scratch.python(PRECISION_DATA);
    let shell = |commands: &str| scratch.run(&format!("accelrig shell -c '{commands}'"));
    shell("ls -t conv -n 2").succeeds().prints("1 of 3 nodes\n  [Conv2D] net/conv2\n");
    shell("ls dump -n out").succeeds().prints("Left: 1 of 3").prints("Right: 1 of 3");
    shell("ni net/conv2 -c").exits(1).prints("(left, right)").prints("fail, cosine");
    shell("pt -n net/conv1")
        .succeeds()
        .prints("Left net_conv1.0: float32 [1, 2, 4, 3]\n  Min: 0.0  Max: 23.0");
    shell("cp net/conv1").succeeds().prints("0 of 24 elements differ");
    shell("cp net/conv2 -p 1").exits(1).prints("24 of 24").prints("[0, 0, 0, 0]  left 13.0  right 1.0\n");
    shell("dc -n net/conv1; dc net/conv1 -f NCHW -o out; dc net/conv1 -f NC1HWC0").succeeds();
    shell("dc net/conv1 -f FRACTAL_Z").refuses(&["FRACTAL_Z"]);
    shell("dc net/cnov1").refuses(&["nearest are 'net/conv1'"]);
    scratch.python(
        "
        name = 'Conv2D.net_conv1.0.1.1700000000000000.output.0.npy'
        same(np.load(f'precision_data/temp/decode/dump_decode/{name}'), ramp(1, 2, 4, 3))
        same(np.load(f'out/{name}'), ramp(1, 2, 4, 3).transpose(0, 3, 1, 2))
        assert np.load(f'precision_data/temp/decode/dump_convert/{name}').shape == (1, 1, 2, 4, 16)
        ",
    );
}

#[test]
fn two_trees_give_culprits_inputs_and_a_drawing() {
    let scratch = two_trees();
    let run = scratch.run("accelrig shell good bad -c 'ac -c; culprits; ni -n scale -s 1; ls'");
    run.exits(1).prints("1 of 3 operators replayed").prints("scale (Mul)").prints(r"\N&lt;\u{1b}[2J");
    run.prints("  Input:\n    - [0]1.000000  from =a").prints("    - [1]the weight w\n  Output:\n");
    assert!(!run.stdout.contains('\x1b'));
    let dot = String::from_utf8(scratch.read("precision_data/temp/op_graph/scale.1.dot")).unwrap();
    assert!(dot.contains(r#"=a \"b\"; \\N&amp;lt;\\u{1b}[2J"#) && dot.matches(" -> ").count() == 2, "{dot}");
    if scratch.run("command -v dot").code == Some(0) {
        scratch.python(
            r#"
            from xml.etree import ElementTree
            texts = [it.text for it in ElementTree.parse('precision_data/temp/op_graph/scale.1.svg').iter()]
            assert '=a "b"; \\N&lt;\\u{1b}[2J' in texts and 'culprit' in texts, texts
            "#,
        );
    }
    let without = "PATH=$(dirname $(command -v accelrig)) accelrig shell good bad -c 'ni scale -s'";
    scratch.run(without).succeeds().remarks("install Graphviz");

    scratch.run("accelrig shell -c 'vc -lt good -rt good; vcs; culprits'").succeeds().prints("0 of 3");
    let stopped = scratch.run(r"printf '# a comment; ac\r\nni sacle\r\nls\r\n' | accelrig shell good bad");
    assert_eq!(stopped.refuses(&["nearest are 'scale'"]).stdout, "");
    scratch.run("accelrig shell good bad -c 'exit; culprits'").succeeds();
    scratch.run("accelrig shell good bad -c cn").refuses(&["no command 'cn'", "vcs"]);
    scratch.run("accelrig shell good").refuses(&["precision_data"]);
}

#[test]
fn cp_judges_nan_integers_and_shapes() {
    let scratch = Scratch::new();
    scratch.python(
        "
        arrays = dict(ones=[1.0, 1], near=[1.0015, 1], nan=[np.nan, 1], big=[2**53], bigger=[2**53 + 1])
        for name, values in (arrays | dict(wide=ramp(2, 3), tall=ramp(3, 2), flat=ramp(6))).items():
            np.save(name, values)
        ",
    );
    let cases = [
        ("near.npy ones.npy", 0),
        ("near.npy ones.npy -al 0 -rl 0.001 -s", 1),
        ("nan.npy ones.npy", 1),
        ("nan.npy nan.npy", 0),
        ("bigger.npy big.npy", 1),
        ("tall.npy wide.npy", 1),
        ("flat.npy wide.npy", 0),
        ("none.npy wide.npy", 2),
    ];
    for (arguments, code) in cases {
        scratch.run(&format!("accelrig shell -c 'cp -n {arguments}'")).exits(code);
    }
    let saved = scratch.read("precision_data/temp/compare/near.npy_against_ones.npy.csv");
    assert_eq!(saved, b"Index,Left,Right\n0,1.0015,1.0\n1,1.0,1.0\n");
}

#[test]
#[ignore = "needs ../shared"]
fn a_compiled_graph_is_searched_by_fusion_pass_and_kernel() {
    let graph = ascend_sample("atc-json/tdnn.json").display().to_string();
    let scratch = Scratch::new();
    let expected = scratch.python(&format!(
        "
        nodes = json.load(open({graph:?}))['graph'][0]['op']
        passes = [[it for it in node.get('attr', []) if it['key'].startswith('pass_name')] for node in nodes]
        print(sum('Fusion' in str(it) for it in passes), 'of', len(nodes))
        "
    ));
    let shell = |commands: &str| scratch.run(&format!("accelrig shell --graph '{graph}' -c '{commands}'"));
    shell("ls -f Fusion").succeeds().prints(&format!(": {expected} nodes"));
    shell("ls -k te_padv3").succeeds().prints("5 of 132 nodes\n  [PadV3] Pad_49\n");
}

#[test]
fn the_prompt_completes_remembers_and_outlives_errors() {
    two_trees().python(
        r"
        import pty
        def converse(keys):
            child, terminal = pty.fork()
            if child == 0:
                settings = {'TERM': 'xterm', 'XDG_STATE_HOME': os.getcwd()}
                os.execvpe('accelrig', ['accelrig', 'shell', 'good', 'bad'], os.environ | settings)
            shown, typed = '', 0
            try:
                while chunk := os.read(terminal, 4096):
                    shown += chunk.decode(errors='replace')
                    # The editor turns on bracketed paste each time that it is ready for a line.
                    if shown.count('\x1b[?2004h') > typed:
                        os.write(terminal, keys[typed].encode())
                        typed += 1
            except OSError:
                pass
            assert typed == len(keys) and 'PrecisionTool > ' in shown, shown
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), shown
        code, shown = converse(['ni none\r', 'ni =\t\r', 'cul\t\r', 'ni -n sc\t\r', '\x04'])
        assert code == 0 and 'no node' in shown and 'scale (Mul)' in shown and '[Mul] scale' in shown, shown
        assert '\x1b[2J' not in shown, shown
        code, shown = converse(['\x1b[A\r', '\x03'])
        assert code == 130 and '[Mul] scale' in shown, shown
        ",
    );
}

#[test]
fn nothing_passes_on_the_wrong_files() {
    let scratch = Scratch::new();
    scratch.python(
        "
        for folder, value in [('good', 1.0), ('bad', 2.0)]:
            os.mkdir(folder)
            np.save(f'{folder}/out.npy', np.full(3, value))
        ",
    );
    scratch.run("accelrig shell good bad -c 'cp out.npy out.npy'").exits(1).prints("3 of 3");
    scratch.run("accelrig shell good good -c 'ac -c; vcs'").succeeds();
    scratch.run("accelrig shell good bad -c vcs").refuses(&["other dumps"]);
    let before = scratch.read("good/out.npy");
    scratch
        .run("compare good/out.npy examples/digits.onnx --dump_data --dump_dir good")
        .refuses(&["--dump_dir"]);
    assert_eq!(scratch.read("good/out.npy"), before);
}
