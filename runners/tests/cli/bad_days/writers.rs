//! The table of writing commands.

use std::sync::OnceLock;

use super::trial::{Files, Reader, Trial, Writer};
use super::{compile, with_fault};
use crate::support::Scratch;

/// Two of each input, so that the earlier and the later results differ in every file.
const INPUTS: &str = r#"
    network('good.onnx')
    for v in 1, 2:
        edit_model('good.onnx', f'm{v}.onnx', w2=lambda w: w[::-1] * v)
        os.mkdir(f'split{v}'), os.mkdir(f'npu{v}')
        model = onnx.load(f'm{v}.onnx')
        # The data of one model under the offsets of the other then gives a third result.
        weights = list(model.graph.initializer)[:: 1 if v == 1 else -1]
        model.graph.ClearField('initializer'), model.graph.initializer.extend(weights)
        onnx.save(model, f'split{v}/m.onnx', save_as_external_data=True, location='w.data')
        np.save(f'x{v}.npy', np.cos(ramp(4, 200, 32) * v))
        np.savez(f'f{v}.npz', a=ramp(2, 900) + v, b=ramp(2, 900) - v, c=ramp(2, 3) * v)
        output = field(3, field(1, 1) + field(2, 2) + field(3, field(1, varint(2000))) + field(6, 8000))
        header = field(1, b'2.0') + 2 * output + field(6, b'split')
        dump = len(header).to_bytes(8, 'little') + header + (ramp(4000) + v).tobytes()
        Path(f'npu{v}/Split.split.1.1.1700000000000000').write_bytes(dump)
"#;

const MADE_FROM_THEM: &str = "
    offline-dump --model_path good.onnx -o good
    for V in 1 2; do
        accelrig popef pack --feed f$V.npz -o f$V.popef
        offline-dump --model_path m$V.onnx -o tree$V
        for rank in 0 1; do
            PMI_RANK=$rank PMI_SIZE=2 MPI_LOCALRANKID=0 real-data good.onnx x$V.npy -o y$V.npz --threads 1
        done
    done
    rm -r examples";

fn with_inputs() -> Scratch {
    static FILES: OnceLock<Files> = OnceLock::new();
    let files = FILES.get_or_init(|| {
        let scratch = Scratch::new();
        scratch.python(INPUTS);
        scratch.run(MADE_FROM_THEM).succeeds();
        compile(&scratch, "faults");
        Files::of(&scratch.path(""))
    });
    let scratch = Scratch::new();
    files.put_in(&scratch.path(""));
    scratch.run("accelrig setup links links").succeeds();
    scratch
}

fn endure(writer: &Writer) {
    let scratch = with_inputs();
    let trial = Trial::new(&scratch, writer, true);
    trial.spoil_steps(&[("KILL", 2), ("INT", 1), ("TERM", 1), ("full", 2), ("error", 2)]);
    trial.kill_between_renames();
    trial.run_copies();
    if !matches!(writer.reader, Reader::None) {
        let first = Trial::new(&scratch, writer, false);
        first.spoil_steps(&[("KILL", 1), ("full", 1)]);
        first.kill_between_renames();
    }
    trial.close_the_screen();
}

#[test]
#[ignore = "needs to mount a tmpfs"]
fn every_writer_survives_a_disk_that_is_really_full() {
    let scratch = with_inputs();
    for writer in WRITERS {
        Trial::new(&scratch, writer, true).fill_the_disk();
    }
}

macro_rules! writers {
    ($($name:ident: $line:expr, $code:literal, $reader:expr;)*) => {
        const WRITERS: &[Writer] = &[$(Writer { line: $line, code: $code, reader: $reader }),*];
        $(
            #[test]
            fn $name() {
                endure(&Writer { line: $line, code: $code, reader: $reader });
            }
        )*
    };
}

macro_rules! as_a_feed {
    ($folder:literal) => {
        Reader::MayRefuse(concat!(
            "accelrig popef pack --feed ",
            $folder,
            " -o read.popef >&2; cksum read.popef"
        ))
    };
}

const MODIFY_SPLIT: &str = "accelrig model modify split$V/m.onnx --sort -o written/m.onnx";
const READ_MODEL: &str = "accelrig popef pack written/m.onnx -o read.popef >&2; cksum read.popef";
const READ_LAST_TREE: &str = "trees=(written/*)
    compare good.onnx ${trees[-1]} --csv read.csv >&2 || [ $? = 1 ] || exit 2
    cksum read.csv";

// Each has its line, its usual exit code, and a reader of the files that belong together.
writers! {
    benchmark_results:
        "bench-callbacks m$V.onnx --device null \
            --json written/r.json --html written/r.html --hlog written/r.hlog",
        0, Reader::None;
    saved_mismatch:
        "bench-queues m$V.onnx --verify --reference good.onnx --mismatch-dir written --json written/r.json",
        1, Reader::None;
    capacity:
        "accelrig capacity m$V.onnx --device null:service=1ms --slo p50=1us --budget 100ms --streams 1 \
            --json written/r.json --html written/r.html", 1, Reader::None;
    real_data_npz:
        "real-data good.onnx x$V.npy -o written/y.npz --check --json written/r.json", 0, Reader::None;
    real_data_popef: "real-data good.onnx x$V.npy -o written/y.popef", 0, Reader::None;
    real_data_folder:
        "real-data good.onnx x$V.npy -o written/", 0, as_a_feed!("written");
    merge:
        "accelrig merge y$V.rank0.json y$V.rank1.json -o written/y.safetensors --json written/r.json",
        0, Reader::None;
    report: "accelrig report y$V.rank0.json -o written/r.html", 0, Reader::None;
    offline_dump:
        "offline-dump --model_path m$V.onnx --dim N=1-40 -o written",
        0, Reader::MayRefuse(READ_LAST_TREE);
    msprobe_dumps:
        "links/msprobe compare -m offline_data -gp good -tp tree$V -o written", 1, Reader::None;
    real_data_on_two_devices:
        "real-data good.onnx x$V.npy -o written/y.npz --device cpu --device cpu --threads 1", 0, Reader::None;
    compare_results:
        "compare good tree$V --json written/r.json --html written/r.html --csv written/r.csv",
        1, Reader::None;
    compare_repro:
        "compare good.onnx m$V.onnx --seed $V --repro written", 1, as_a_feed!("written/2_C/test_data_set_0");
    compare_dump_data:
        "compare good.onnx m$V.onnx --seed $V --mark_outputs c --dump_data --dump_dir written",
        1, as_a_feed!("written");
    pack_model: "accelrig popef pack m$V.onnx -o written/m.popef", 0, Reader::None;
    compile_model: "accelrig compile m$V.onnx --device openvino -o written/m.blob", 0, Reader::None;
    pack_feed: "accelrig popef pack --feed f$V.npz -o written/f.popef", 0, Reader::None;
    unpack: "accelrig popef unpack f$V.popef -o written", 0, as_a_feed!("written");
    extract:
        "accelrig model modify m$V.onnx --extract output_names=c -o written/m.onnx", 0, Reader::None;
    modify_with_external_data: MODIFY_SPLIT, 0, Reader::MustRead(READ_MODEL);
    shell_results:
        "accelrig shell good tree$V -o written -c 'ac -c; cp C -s; ni C -s'", 1, Reader::None;
    shell_conversion:
        "accelrig shell -c \"dc npu$V/Split.split.1.1.1700000000000000 -o written\"",
        0, as_a_feed!("written");
    self_test: "accelrig devices --self-test cpu m$V.onnx --json written/r.json", 0, Reader::None;
}

#[test]
fn the_list_of_devices_is_saved_without_a_screen() {
    let scratch = Scratch::new();
    scratch
        .run("unset TENSORFLOW_DYLIB_PATH; accelrig devices --json r.json >/dev/full")
        .fails(3, &["standard output"]);
    assert_eq!(scratch.json("r.json")["kind"], "devices");
}

#[test]
fn an_error_that_only_closing_reports_fails_the_command() {
    let scratch = with_inputs();
    let writer =
        Writer { line: "accelrig popef pack m$V.onnx -o written/m.popef", code: 0, reader: Reader::None };
    let trial = Trial::new(&scratch, &writer, false);
    trial.spoil("error", trial.steps().rfind('x').unwrap()).fails(3, &["m.popef", "Input/output error"]);
}

#[test]
fn a_model_and_its_data_are_replaced_where_there_are_no_hard_links() {
    let scratch = with_inputs();
    let read = |before: &str| {
        scratch.run(&format!("{before} {MODIFY_SPLIT} >&2; {READ_MODEL}")).succeeds().stdout.clone()
    };
    let (later, earlier) = (read("V=2;"), read("V=1;"));
    assert!(later != earlier && read(&format!("V=2; {}", with_fault("no-links", 0))) == later);
    assert_eq!(scratch.list("written"), ["m.onnx", "m.onnx.data"]);
}

#[test]
fn every_reader_refuses_a_folder_that_was_cut_short_until_it_is_written_again() {
    let scratch = with_inputs();
    scratch.python(
        "save_model('add.onnx', 'g (float[900] a, float[900] b) => (float[900] y) { y = Add(a, b) }')",
    );
    let writer = Writer { line: "accelrig popef unpack f$V.popef -o written", code: 0, reader: Reader::None };
    let trial = Trial::new(&scratch, &writer, true);
    trial.spoil("KILL", trial.steps().find('r').unwrap() + 1).exits(137);
    let readers = [
        "real-data add.onnx written -o y.npz",
        "real-data add.onnx a=written/a.npy b=written/b.npy -o y.npz",
        "bench-callbacks add.onnx --feed written",
        "offline-dump --model_path add.onnx --input_data written",
        "compare written written",
        "accelrig shell written written -c ac",
    ];
    for line in readers {
        scratch.run(line).refuses(&["written", "only partly written"]);
    }
    scratch.run(&format!("V=2; {}; {}", writer.line, readers.join("; "))).succeeds();
}

#[test]
fn no_part_of_an_unfinished_tree_can_be_compared() {
    let scratch = with_inputs();
    let writer = Writer {
        line: "offline-dump --model_path m$V.onnx --dim N=1-2 -o written",
        code: 0,
        reader: Reader::None,
    };
    let trial = Trial::new(&scratch, &writer, false);
    trial.kill_at_last_rename(0);
    let folders = scratch.run("find written -type d");
    assert!(folders.succeeds().stdout.lines().count() > 10);
    for folder in folders.stdout.lines() {
        scratch.run(&format!("compare {folder} {folder}")).refuses(&["did not finish"]);
    }
    scratch.run("accelrig shell written written -c 'ac -c'").refuses(&["did not finish"]);
}

#[test]
fn a_case_that_is_written_again_keeps_no_tensor_of_the_earlier_one() {
    let scratch = with_inputs();
    let line = "compare good.onnx m1.onnx --repro written || [ $? = 1 ]";
    let more =
        "cd written/2_C; cp target_output_{0,1}.pb; cp test_data_set_0/input_{0,1}.pb; touch notes; cd ../..";
    scratch.run(&format!("{line}; {more}; {line}")).succeeds();
    assert_eq!(scratch.list("written/2_C"), ["model.onnx", "notes", "target_output_0.pb", "test_data_set_0"]);
    assert_eq!(scratch.list("written/2_C/test_data_set_0"), ["input_0.pb", "output_0.pb"]);
}

#[test]
fn a_golden_dump_that_was_cut_short_is_not_there() {
    let scratch = with_inputs();
    let line = "links/msprobe compare -m offline_model -gp good.onnx -tp m$V.onnx -o written";
    let writer = Writer { line, code: 1, reader: Reader::None };
    let trial = Trial::new(&scratch, &writer, false);
    let mut seen = std::collections::BTreeSet::new();
    for before in 0..5 {
        trial.kill_at_last_rename(before);
        seen.insert(scratch.run("ls written/*/dump_data/golden | wc -l").stdout.trim().to_owned());
    }
    assert_eq!(Vec::from_iter(seen), ["0", "5"]);
    scratch.run(&format!("rm -r written; V=1; {line} >/dev/full")).fails(3, &["standard output"]);
    scratch.run("test -s written/*/result_*.csv").succeeds();
}

#[test]
fn more_sample_folders_are_written_than_files_can_be_open() {
    let scratch = with_inputs();
    scratch.python("np.save('many.npy', ramp(100, 1, 32))");
    let compare = "compare good.onnx good.onnx --dim N=1 --input_data many.npy --mark_outputs c --dump_data";
    scratch.run(&format!("ulimit -n 64; {compare} --dump_dir written")).succeeds();
    assert_eq!(scratch.list("written").len(), 100);
}

#[test]
fn unpacking_spares_another_manifest_and_names_what_is_left_of_an_earlier_file() {
    let scratch = with_inputs();
    let unpack = "accelrig popef unpack f1.popef -o";
    scratch
        .run(&format!("mkdir mine; echo {{}} > mine/manifest.json; {unpack} mine"))
        .refuses(&["manifest.json"]);
    assert_eq!(scratch.read("mine/manifest.json"), b"{}\n");
    let fewer =
        "accelrig popef pack --feed a=written/a.npy -o a.popef; accelrig popef unpack a.popef -o written";
    scratch.run(&format!("{unpack} written; {fewer}")).succeeds().remarks("b.npy");
}

/// It writes nothing over its own files, so it does not fit the table.
#[test]
fn example() {
    let (scratch, writer) =
        (with_inputs(), Writer { line: "accelrig example written", code: 0, reader: Reader::None });
    let trial = Trial::new(&scratch, &writer, false);
    trial.spoil_steps(&[("KILL", 2), ("INT", 1), ("full", 2)]);
    trial.close_the_screen();
}
