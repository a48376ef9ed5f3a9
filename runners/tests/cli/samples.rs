//! A feed of one file or folder for each sample.

use serde_json::json;

use crate::support::{SUBTRACT, Scratch, warns};

const NEGATE: &str = "g (float[N,4] x) => (float[N,4] y) { y = Neg(x) }";
/// Twelve, so that natural order differs from that of the alphabet.
const TWELVE: &str = "
    x = ramp(12, 1, 4)
    for folder in 'npy', 'bin':
        os.mkdir(folder)
    for i, it in enumerate(x):
        np.save(f'npy/s{i}.npy', it), it.tofile(f'bin/input_{i}.bin')
    np.savez('want.npz', y=-x)
    Path('named.txt').write_text('#y\\r\\n' + ''.join(f'x:=npy/s{i}.npy\\r\\n' for i in range(12)))
    Path('npy/plain.txt').write_text(''.join(f's{i}.npy\\n' for i in range(12)))
";

#[test]
fn every_form_gives_the_samples_in_natural_order() {
    let scratch = Scratch::with_model(NEGATE, TWELVE);
    let several = "npy/s{0..11}.npy";
    for feed in [
        "npy",
        "bin/",
        "x=npy",
        "'npy/*.npy'",
        several,
        &format!("--feed {several}"),
        "named.txt",
        "npy/plain.txt",
    ] {
        scratch
            .run(&format!("real-data m.onnx {feed} -o out.npz && compare want.npz out.npz --atol 0 --rtol 0"))
            .succeeds();
    }
    let report = scratch.report("real-data m.onnx npy --dim N=5 -o out.npz");
    assert_eq!(json!([report["requests"], report["items"], report["padding_share"]]), json!([3, 12, 0.2]));
    assert!(warns(&report, "npy/plain.txt"));
}

#[test]
fn every_command_takes_a_folder_and_keeps_its_names() {
    let scratch = Scratch::with_model(NEGATE, TWELVE);
    for command in
        ["bench-queues m.onnx", "accelrig profile m.onnx", "accelrig fix m.onnx --precision f16 -o f.onnx"]
    {
        scratch.run(&format!("{command} --feed bin")).succeeds();
    }
    scratch
        .run("offline-dump --model_path m.onnx --feed npy -o tree && ls tree/*/sample_s11/input")
        .succeeds();
    scratch.python("save_model('bad.onnx', 'g (float[N,4] x) => (float[N,4] y) <float top = {43.5}> { m = Min(x, top) y = Neg(m) }')");
    scratch.run("compare m.onnx bad.onnx --feed npy").exits(1).prints("[sample s11.npy]");
    for batch in [1, 5] {
        scratch
            .run(&format!("real-data bad.onnx npy --check --reference m.onnx --dim N={batch}"))
            .exits(1)
            .prints("(s11.npy), output 'y'");
    }
    scratch
        .run("bench-queues bad.onnx --feed npy -n 30 --verify --reference m.onnx")
        .exits(1)
        .prints("(s11.npy)");
}

#[test]
fn a_folder_for_each_input_is_paired_by_name_or_order() {
    let script = "
        for name, scale in ('a', 3), ('b', 1):
            os.makedirs(f'both/{name}'), os.mkdir(f'{name}s')
            for i in range(3):
                np.save(f'both/{name}/{i}.npy', ramp(2, 3) * scale + i * scale), (ramp(2, 3) * scale + i * scale).tofile(f'{name}s/{i}.bin')
        np.savez('want.npz', y=np.stack([2 * ramp(2, 3) + 2 * i for i in range(3)]))";
    let scratch = Scratch::with_model(SUBTRACT, script);
    for feed in ["both", "both/b both/a", "as bs", "as,bs", "b=bs a=as"] {
        scratch
            .run(&format!("real-data m.onnx {feed} -o out.npz && compare want.npz out.npz --atol 0 --rtol 0"))
            .succeeds();
    }
    scratch
        .run("mv bs/1.bin bs/7.bin; real-data m.onnx as bs -o out.npz")
        .refuses(&["as/1.bin would be paired with bs/2.bin"]);
}

#[test]
fn each_sample_gets_a_file_for_each_output() {
    let scratch = Scratch::with_model(
        "g (float[N,4] x) => (float[N,4] y, float[N,4] z) { y = Neg(x) z = Abs(x) }",
        TWELVE,
    );
    scratch.run("real-data m.onnx npy --dim N=5 -o out/ --device cpu --device cpu").succeeds();
    scratch.python(
        "
        assert len(os.listdir('out')) == 24
        for i, x in enumerate(ramp(12, 1, 4)):
            same(np.load(f'out/s{i}.y.npy'), -x), same(np.load(f'out/s{i}.z.npy'), x)
        ",
    );
    for line in ["npy -o npy", "npy -o npy/out/", "named.txt -o npy/"] {
        scratch.run(&format!("real-data m.onnx {line}")).refuses(&["would mix outputs with the samples"]);
    }
}

#[test]
fn check_uses_the_outputs_that_come_with_onnx_test_data() {
    let script = "
        for i, x in enumerate(ramp(11, 1, 4)):
            os.makedirs(f'case/test_data_set_{i}')
            onnx.save_tensor(numpy_helper.from_array(x), f'case/test_data_set_{i}/input_0.pb')
            onnx.save_tensor(numpy_helper.from_array(-x), f'case/test_data_set_{i}/output_0.pb')";
    let scratch = Scratch::with_model(NEGATE, script);
    let feeds = ["case", "case/test_data_set_*", "case --dim N=4", "case/test_data_set_10"];
    for feed in feeds {
        scratch
            .run(&format!("real-data m.onnx {feed} --check"))
            .succeeds()
            .prints("the samples' expected outputs");
    }
    scratch.run("cp case/test_data_set_{3,10}/output_0.pb").succeeds();
    for feed in feeds {
        scratch.run(&format!("real-data m.onnx {feed} --check")).exits(1).prints("(test_data_set_10)");
    }
    scratch.run("real-data m.onnx case --check --reference m.onnx").succeeds();
    scratch.run("accelrig compile m.onnx --device openvino -o m.blob; real-data m.blob case --device openvino --check").exits(1).prints("1 failed");
}

#[test]
fn labels_follow_names_ids_and_class_folders() {
    let script = "
        classes = [2, 0, 3, 3, 1, 0, 2, 1, 1, 3, 0, 2]
        names = ['Zebra', 'ant', 'bee', 'cat']
        for i, it in enumerate(classes):
            for folder in 'flat', f'named/{names[it]}', f'numbered/{it}':
                os.makedirs(folder, exist_ok=True)
                np.save(f'{folder}/img_{i:03}.npy', -np.eye(4, dtype='f4')[it:it + 1])
        rows = list(enumerate(classes))[::-1]
        Path('files.csv').write_text('file,label\\nother.npy,1\\n' + ''.join(f'val/img_{i:03}.npy,{it}\\n' for i, it in rows))
        Path('stems.txt').write_text(''.join(f'img_{i:03} {it}\\n' for i, it in rows))
        Path('ids.csv').write_text('id,label\\n' + ''.join(f'{i},{it}\\n' for i, it in rows))
        Path('shifted.csv').write_text('id,label\\n' + ''.join(f'{i + 1},{it}\\n' for i, it in rows))
        Path('classes.txt').write_text('\\n'.join(names))";
    let scratch = Scratch::with_model(NEGATE, script);
    let top1 = |arguments: &str| {
        scratch.report(&format!("real-data m.onnx {arguments}"))["accuracy"]["top1"].clone()
    };
    for labels in ["files.csv", "stems.txt", "ids.csv"] {
        assert_eq!(top1(&format!("flat --labels {labels}")), 1.0, "{labels}");
    }
    for arguments in [
        "named --labels named",
        "named -o out.npz",
        "numbered --labels numbered/",
        "named --labels files.csv",
    ] {
        assert_eq!(top1(arguments), 1.0, "{arguments}");
    }
    scratch.run("real-data m.onnx flat --labels shifted.csv").refuses(&["no row for sample 'img_000.npy'"]);
    scratch
        .run("rm -r named/ant; real-data m.onnx named --labels named")
        .fails(2, &["3 class folders", "4 classes"]);
    assert!(top1("named -o out.npz").is_null());
    assert_eq!(top1("named --labels classes.txt"), 1.0);
    assert_eq!(
        scratch.compare("m.onnx m.onnx --feed flat --labels ids.csv", 0)["outputs"][0]["accuracy"],
        json!([1.0, 1.0])
    );
}

#[test]
fn what_is_no_sample_is_named() {
    let scratch = Scratch::with_model(NEGATE, TWELVE);
    for (damage, phrases) in [
        ("echo text > in/s3.npy", ["in/s3.npy", "not an .npy file"]),
        ("head -c 10 bin/input_0.bin > in/t.bin", ["in/t.bin", "10 bytes"]),
        ("cp in/s0.npy in/x.npy", ["x=in/x.npy for the first", "x=in for the second"]),
        ("rm in/*.npy", ["holds no sample", "plain.txt"]),
    ] {
        scratch
            .run(&format!("rm -rf in; cp -r npy in; {damage}; real-data m.onnx in -o out.npz"))
            .refuses(&phrases);
    }
    scratch.run("rm npy/s7.npy; real-data m.onnx named.txt -o out.npz").refuses(&["line 9", "npy/s7.npy"]);
}

#[test]
fn what_could_be_mispaired_is_refused_or_said() {
    let scratch = Scratch::with_model(NEGATE, TWELVE);
    scratch.python(&format!("save_model('sub.onnx', {:?})", SUBTRACT.replace("2,3", "N,4")));
    scratch.python(
        "
        for path in 'a/img_0 a/img_1 a/img_2 b/mask_1 b/mask_2 b/mask_3 c/cat_img c/dog_img d/ant_mask d/cat_mask k/x/1 k/w/1'.split():
            os.makedirs(os.path.dirname(path), exist_ok=True), np.save(path, ramp(1, 4))
        Path('labels.csv').write_text('name,label\\n' + ''.join(f'S{i},0\\n' for i in range(12)))
        for sample in 0, 1:
            os.makedirs(f'case/test_data_set_{sample}')
            for file, name, value in ('input_0', 'b', 1), ('input_1', 'a', 5), ('output_0', 'y', 4):
                onnx.save_tensor(numpy_helper.from_array(np.full((1, 4), value, 'f4'), name), f'case/test_data_set_{sample}/{file}.pb')
        ",
    );
    scratch.run("real-data sub.onnx case --check").succeeds();
    scratch.run("rm case/test_data_set_0/output_0.pb").succeeds();
    for (arguments, phrase) in [
        ("sub.onnx a b", "would be paired"),
        ("sub.onnx c d", "would be paired"),
        ("sub.onnx a=a b=b/mask_1.npy --dim N=2", "equally many"),
        ("sub.onnx case --check", "their file for output 'y'"),
        ("m.onnx npy --labels labels.csv", "none of the feed's samples"),
        ("m.onnx k", "x=k/x for the first, or x=k for the second"),
    ] {
        scratch.run(&format!("real-data {arguments} -o out.npz")).refuses(&[phrase]);
    }
    assert!(warns(&scratch.report("LC_ALL=C; real-data m.onnx npy/*.npy -o out.npz"), "in the order given"));
}
