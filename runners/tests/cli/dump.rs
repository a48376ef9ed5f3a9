//! offline-dump: msprobe's flags, tree and file names, without its faults.

use crate::support::{OPEN_BATCH, SUBTRACT, Scratch, tensor, warns};

const DUMP: &str = "offline-dump --model_path m.onnx";
const CHAIN: &str = "g (float[N,4] x) => (float[N,4] y) <float[4] w = {1, 2, 3, 4}> {
    a = Mul(x, w) b = Neg(a) y = Abs(b) }";

/// The node and slot of each file, in the order of their times.
fn stems(scratch: &Scratch, output: &str) -> String {
    scratch.python(&format!(
        "files = [it.name.rsplit('.', 2) for it in Path('{output}').glob('*/dump_data/*/*.npy')]
assert all(len(time) == 16 for _, time, _ in files)
print(*[stem for stem, _, _ in sorted(files, key=lambda it: it[1])])"
    ))
}

#[test]
fn the_tree_is_msprobes() {
    let scratch = Scratch::with_model(CHAIN, "");
    let run = scratch.run(&format!("{DUMP} --input_shape x:2,4"));
    run.succeeds().prints("dump data success").prints("offline-dump ends successfully.");
    assert!(scratch.path(run.stdout.lines().last().unwrap()).join("manifest.json").exists());
    assert_eq!(stems(&scratch, "output"), "Mul_0.0 Neg_1.0 Abs_2.0");
    scratch.python(
        "
        root, _ = manifest('output')
        assert len(root.name) == 14 and root.name.isdigit()
        assert sorted(os.listdir(root)) == ['dump_data', 'input', 'manifest.json', 'model']
        x = np.fromfile(root / 'input/input_0.bin', 'float32').reshape(2, 4)
        for name, value in reference(root / 'model/new_m.onnx', [{'x': x}]).items():
            same(np.load(dumped('output')[name]), value[0])
        same(np.load(dumped('output')['b']), -x * np.float32([1, 2, 3, 4]))
        ",
    );
}

#[test]
fn flags_choose_the_files() {
    let scratch = Scratch::with_model(CHAIN, "");
    let cases = [
        ("--include Neg,y", "Neg_1.0 Abs_2.0"),
        ("--include '*_?' --exclude Mul_0 --onnx_fusion_switch N", "Neg_1.0 Abs_2.0"),
        ("--include Mul --dump_inputs --onnx-fusion-switch t", "input_Mul_0.0 input_Mul_0.1 Mul_0.0"),
        ("--device openvino --precision f32 --exclude a", "Neg_1.0 Abs_2.0"),
    ];
    for (index, (flags, expected)) in cases.iter().enumerate() {
        scratch.run(&format!("{DUMP} -o out{index} {flags}")).succeeds();
        assert_eq!(stems(&scratch, &format!("out{index}")), *expected);
    }
    scratch.run("ls out3/*/dump_data/openvino").succeeds();
    scratch.run(&format!("{DUMP} --include Conv")).refuses(&["--include", "Conv"]);
    scratch.run(&format!("{DUMP} --onnx_fusion_switch maybe")).exits(2);
    assert!(!scratch.path("output").exists());
}

#[test]
fn a_filtered_dump_is_judged_on_what_it_holds() {
    let scratch = Scratch::with_model(CHAIN, "");
    scratch.run(&format!("{DUMP} -o all; {DUMP} -o some --exclude y; {DUMP} -o end --exclude a")).succeeds();
    for sides in ["m.onnx some", "some m.onnx", "all some", "some all"] {
        let report = scratch.compare(sides, 0);
        assert!(
            report["compared"] == 2 && warns(&report, "filtered, so these outputs are not checked: 'y'"),
            "{sides}"
        );
    }
    assert!(!warns(&scratch.compare("m.onnx end", 0), "filtered"));
    // With no graph, the sides are compared by name alone.
    scratch.run("cp -r all bare; cp -r some few; rm -r {bare,few}/*/model").succeeds();
    scratch.compare("bare few", 0);
    scratch.python(
        "
        for tree, name in [('some', 'a'), ('few', 'a'), ('end', 'y')]:
            dumped(tree)[name].unlink()
        ",
    );
    for (sides, name) in [("m.onnx some", "a"), ("some all", "a"), ("bare few", "a"), ("m.onnx end", "y")] {
        assert_eq!(tensor(&scratch.compare(sides, 1), name)["status"], "fail", "{sides}");
    }
}

#[test]
fn every_type_keeps_its_values() {
    let scratch = Scratch::with_model(
        r#"g (float[3] x) => (float[3] y) <int64[3] big = {9007199254740993, 1, -1}> {
            i = Cast<to=7>(x) j = Add(i, big) b = Cast<to=9>(x) h = Cast<to=10>(x) f = Cast<to=16>(x)
            g = Cast<to=1>(f) u, "", inverse = Unique(g) y = Neg(g) }"#,
        "np.save('x.npy', np.float32([0, 1.001, 3]))",
    );
    scratch.run(&format!("{DUMP} --input_data x.npy --dump_inputs")).succeeds();
    scratch.python(
        "
        found = {name: np.load(path) for name, path in dumped('output').items()}
        same(found['j'], np.int64([2**53 + 1, 2, 2]))
        same(found['b'], np.array([False, True, True]))
        same(found['h'], np.float16([0, 1.001, 3]))
        same(found['f'], np.float32([0, 1, 3]))
        assert dumped('output')['inverse'].name.startswith('Unique_6.2.')
        same(np.load(next(Path('output').rglob('input_Add_1.1.*'))), np.int64([2**53 + 1, 1, -1]))
        ",
    );
    assert_eq!(scratch.compare("m.onnx output", 0)["compared"], 9);
}

#[test]
fn awkward_names_get_distinct_files_inside_the_tree() {
    let scratch = Scratch::with_model(
        "g (float[2] x) => (float[2] y) { a = Exp(x) b = Neg(a) c = Exp(b) d = Neg(c) e = Exp(d) y = Neg(e) }",
        "
        model = onnx.load('m.onnx')
        for node, name in zip(model.graph.node, ['a.b', 'a/b', '../../up', '/a/b.c:0 d', '层' * 100, '=' + 'x' * 300]):
            node.name = name
        onnx.save(model, '模 型.onnx')
        ",
    );
    scratch.run("offline-dump --model_path '模 型.onnx' -o '输 出'").succeeds();
    scratch.python(
        "
        root, content = manifest('输 出')
        nodes = [node.name for node in onnx.load('模 型.onnx').graph.node]
        assert [it['node'] for it in content['samples'][0]['tensors']] == nodes
        files = list(dumped('输 出').values())
        assert len(set(files)) == 6 and {it.parent for it in files} == {root / 'dump_data/onnx'}
        assert [it.name.split('.')[0] for it in files[:4]] == ['a_b', 'a_b', '______up', '_a_b_c:0 d']
        assert (root / 'dump_data/onnx/mapping.csv').read_text().startswith(files[4].name + ',' + '层' * 100 + '.0.')
        ",
    );
    // Without its manifest, the tree is read as msprobe's.
    scratch.run("cp -R '输 出' bare; rm bare/*/manifest.json").succeeds();
    assert_eq!(scratch.compare("'输 出' bare", 0)["compared"], 6);
    scratch.run("rm -r '输 出'/*/model bare/*/model").succeeds();
    assert_eq!(scratch.compare("bare '输 出'", 0)["compared"], 6);
}

#[test]
fn a_sweep_has_a_folder_for_each_shape() {
    let scratch = Scratch::with_model(
        r#"g (float[N,1,1,1,M] "a/x:0", float[N,1,1,1,1] b) => (float[N,1,1,1,M] y) { y = Add("a/x:0", b) }"#,
        "",
    );
    let folders = |output: &str| {
        let mut names = scratch.list(&format!("{output}/{}", scratch.list(output)[0]));
        assert_eq!(names.split_off(names.len() - 2), ["manifest.json", "model"]);
        names
    };
    let ranges = "--dym_shape_range 'a/x:0:1~4~2,1,1,1,2-5;b:1,1,1,1,1'";
    let run = scratch.run(&format!("{DUMP} -o ranges {ranges} --input_shape b:7,1,1,1,1"));
    assert_eq!(run.succeeds().stdout.matches("dump data success").count(), 4);
    let expected = ["1_1_1_1_2", "1_1_1_1_5", "3_1_1_1_2", "3_1_1_1_5"];
    assert_eq!(folders("ranges"), expected.map(|shape| format!("a_x-0-{shape}-b-1_1_1_1_1")));
    scratch.run(&format!("{DUMP} -o tied --dim N=2~3 --dim M=0")).succeeds();
    assert_eq!(folders("tied"), ["a_x-0-2_1_1_1_0-b-2_1_1_1_1", "a_x-0-3_1_1_1_0-b-3_1_1_1_1"]);
    for range in ["3~1", "1~4~0", "-1", "1~3-5"] {
        scratch
            .run(&format!("{DUMP} --dym_shape_range b:{range},1,1,1,1"))
            .refuses(&["--dym_shape_range", range]);
    }
}

#[test]
fn given_inputs_are_checked_and_left_alone() {
    let scratch = Scratch::with_model(
        SUBTRACT,
        "
        np.save('a.npy', ramp(2, 3).astype('>f4'))
        np.save('turned.npy', ramp(3, 2))
        ramp(2, 3)[::-1].tofile('a.bin')
        Path('stray.bin').write_bytes(bytes(26))
        ",
    );
    let before = scratch.read("a.bin");
    scratch.run(&format!("{DUMP} --input_data a.npy,a.bin")).succeeds();
    scratch.python("same(np.load(dumped('output')['y']), np.float32([[-3] * 3, [3] * 3]))");
    scratch.run("test -z \"$(ls output/*/input)\"").succeeds();
    assert_eq!(scratch.read("a.bin"), before);
    for bad in ["turned.npy", "stray.bin"] {
        scratch.run(&format!("{DUMP} --input_data a.npy,{bad}")).refuses(&[bad]);
    }
}

#[test]
fn a_full_disk_leaves_a_tree_that_is_known_to_be_unfinished() {
    let scratch = Scratch::with_model(OPEN_BATCH, "");
    scratch.run(&format!("ulimit -f 1; {DUMP} --dim N=1000")).fails(3, &["output"]);
    scratch.run("compare m.onnx output").refuses(&["did not finish"]);
    scratch.run(&format!("ulimit -f 1; {DUMP} --dim N=1-1000 -o sweep")).fails(3, &["sweep"]);
    scratch.run("compare m.onnx sweep/*/x-1_4").refuses(&["did not finish"]);
}

#[test]
fn a_manifest_that_cannot_be_trusted_is_refused() {
    let scratch = Scratch::with_model(CHAIN, "");
    scratch.run(&format!("{DUMP}; cp output/*/manifest.json good.json")).succeeds();
    for (edit, phrase) in [
        (r#"s/"format_version": *1/"format_version": 2/"#, "upgrade"),
        (r#"s|"dump_data/|"../|"#, "outside the tree"),
        ("$d", "damaged"),
    ] {
        scratch.run(&format!("sed '{edit}' good.json > $(echo output/*)/manifest.json")).succeeds();
        scratch.run("compare m.onnx output").refuses(&["manifest.json", phrase]);
    }
}
