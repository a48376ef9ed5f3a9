use std::fs;

use accelrig_feeds::npu::{DumpFile, Layout, find_runs};
use accelrig_feeds::{DType, Tensor};
use accelrig_testkit::npu_dump::{Dumped, dump_file};
use accelrig_testkit::protobuf::{number, shape};
use accelrig_testkit::{ascend_sample, assert_refused, corrupted, oracles, runner};

use crate::layouts::npy;

fn bytes(dtype: u64, values: &[u8]) -> Dumped {
    Dumped { dtype, layout: 2, shape: vec![values.len()], bytes: values.into(), ..Dumped::default() }
}

/// Three channels of two pixels, in blocks of two channels.
fn blocked(extra: Vec<u8>) -> Dumped {
    Dumped { dtype: 4, layout: 3, shape: vec![1, 2, 1, 2, 2], bytes: vec![1, 3, 2, 4, 5, 0, 6, 0], extra }
}

#[test]
#[ignore = "needs ../shared"]
fn a_header_from_googles_encoder_is_decoded() {
    let path = ascend_sample("constructed/TransData.fc_trans.8.5.1682067845380164");
    assert!(DumpFile::is_dump(&path) && !DumpFile::is_dump(ascend_sample("om/hh_om.om")));
    let file = DumpFile::open(&path).unwrap();
    assert_eq!((&*file.op_type, &*file.op_name, file.time_us), ("TransData", "fc/trans", 1682067845380164));
    let ([input], [output]) = (&file.inputs[..], &file.outputs[..]) else { panic!("{file:?}") };
    assert_eq!((input.dtype, input.layout), (Some(DType::F16), Layout::FractalNz));
    assert_eq!((&input.shape, &input.original_shape), (&vec![1, 16, 16, 16], &Some(vec![256, 6])));
    assert_eq!(
        (output.dtype, output.layout, &output.shape[..]),
        (Some(DType::F16), Layout::Nchw, &[256, 6][..])
    );
    let origin = output.origin.as_ref().unwrap();
    assert_eq!((&*origin.node, origin.output_index), ("fc", 0));
    let expected = npy(&ascend_sample("layouts/nz_256x6.origin.npy")).cast(DType::F16).unwrap();
    assert_eq!([input.read().unwrap(), output.read().unwrap()], [expected.clone(), expected]);
}

#[test]
fn an_unreadable_tensor_spoils_only_itself() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("Add.a_b.8.1682067845380164");
    let padded = Dumped { shape: vec![2], ..bytes(11, &[0, 7, 9, 9]) };
    let grouped = Dumped { layout: 4, ..blocked([shape(7, &[1, 1, 1, 1]), number(8, 2)].concat()) };
    let inputs = [bytes(28, &[1, 2, 3]), padded, blocked(shape(6, &[1, 1, 2, 3]))];
    fs::write(&path, dump_file("", &inputs, &[blocked(Vec::new()), grouped])).unwrap();
    let file = DumpFile::open(&path).unwrap();
    assert_eq!((&*file.op_name, file.time_us), ("a_b", 1682067845380164));
    assert_refused(file.inputs[0].read(), "input 0: has element type 28");
    assert_eq!(file.inputs[1].read().unwrap(), Tensor::from_slice(&[2], &[false, true]).unwrap());
    assert_eq!(file.inputs[2].read().unwrap().bytes(), [1, 3, 5, 2, 4, 6], "only NHWC fits");
    assert_refused(file.outputs[0].read(), "--graph");
    assert_eq!(file.outputs[0].read_as(&[1, 3, 1, 2], Layout::Nchw).unwrap().bytes(), [1, 2, 3, 4, 5, 6]);
    assert_refused(file.outputs[1].read(), "grouped");
}

#[test]
fn damaged_files_are_refused_or_read_within_their_size() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("Add.a.1.2.3");
    let open = |content: &[u8]| {
        fs::write(&path, content).unwrap();
        DumpFile::open(&path)
    };
    let whole = dump_file("a", &[bytes(4, &[1, 2])], &[blocked(shape(7, &[1, 3, 1, 2]))]);
    (0..whole.len()).for_each(|len| assert_refused(open(&whole[..len]), "truncated"));
    let huge = Dumped { shape: vec![1 << 40], ..bytes(1, &[0; 4]) };
    assert_refused(
        open(&dump_file("a", &[], &[huge])),
        "output 0 is float32 [1099511627776], but has only 4",
    );
    let property = |content: Vec<u8>| {
        fs::write(&path, content).unwrap();
        oracles::npu_dump::check(&path);
        Ok(())
    };
    runner(2000).run(&corrupted(&whole, whole.len()), property).unwrap();
}

#[test]
fn runs_are_found_from_every_level_in_execution_order() {
    let root = tempfile::tempdir().unwrap();
    let npu = root.path().join("dump_data/npu");
    let model = npu.join("20230421090405/3/net/1");
    for run in ["10", "2"] {
        let folder = model.join(run);
        fs::create_dir_all(&folder).unwrap();
        for name in ["Add.last.1.5.1000", "Mul.first.9.5.998.4.7.0.3", "8123", "._Add.last.1.5.1000"] {
            fs::write(folder.join(name), dump_file("", &[], &[])).unwrap();
        }
        fs::write(folder.join("mapping.csv"), "8123,Conv2D.long.2.5.999\n").unwrap();
    }
    fs::create_dir(npu.join("2023_04_21-09_04_05")).unwrap();
    fs::write(npu.join("2023_04_21-09_04_05/output_0.bin"), [0; 64]).unwrap();
    fs::write(npu.join("2023_04_21-09_04_05_summary.json"), "{}").unwrap();
    std::os::unix::fs::symlink(root.path(), model.join("loop")).unwrap();
    assert!(find_runs(npu.join("2023_04_21-09_04_05")).unwrap().is_empty());
    for level in model.ancestors().take(7) {
        let runs = find_runs(level).unwrap();
        let places: Vec<_> =
            runs.iter().map(|run| (run.device, run.model_name.as_deref(), run.run_number)).collect();
        assert_eq!(places, [(Some(3), Some("net"), Some(2)), (Some(3), Some("net"), Some(10))]);
        let names: Vec<_> = runs[0].files.iter().map(|file| file.open().unwrap().op_name).collect();
        assert_eq!(names, ["first", "long", "last"]);
    }
    assert_eq!(DumpFile::open(model.join("2/8123")).unwrap().op_type, "Conv2D");
    assert_eq!(find_runs(model.join("2/8123")).unwrap()[0].files.len(), 1);
    fs::write(model.join("2/Add.last.1.5.1000"), "").unwrap();
    assert_refused(find_runs(model.join("2")).unwrap()[0].files[2].open(), "truncated");
}
