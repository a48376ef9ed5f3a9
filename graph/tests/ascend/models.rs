use std::fs;

use accelrig_feeds::npu::Layout;
use accelrig_feeds::{DType, Result, TensorSpec};
use accelrig_graph::AscendModel;
use accelrig_testkit::protobuf::{nested, number, shape};
use accelrig_testkit::{ascend_sample, assert_refused, corrupted, oracles, runner};
use proptest::prelude::*;

fn open(content: impl AsRef<[u8]>) -> Result<AscendModel> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    AscendModel::open(&file)
}

fn floats(name: &str, shape: &[usize]) -> TensorSpec {
    TensorSpec::fixed(name, DType::F32, shape)
}

fn partitions(model: &AscendModel) -> Vec<(u32, u64, u64)> {
    model.partitions().iter().map(|part| (part.kind, part.offset - 308, part.size)).collect()
}

#[test]
#[ignore = "needs ../shared"]
fn real_om_files_are_read() {
    let folder = ascend_sample("om");
    assert!(
        AscendModel::is_om(folder.join("hh_om.om")) && !AscendModel::is_om(folder.join("../SOURCES.txt"))
    );
    let vae = AscendModel::open(folder.join("hh_om.om")).unwrap();
    assert_eq!(
        (vae.name(), vae.soc_version(), vae.atc_version()),
        ("hh_om", Some("Ascend310"), Some("1.80.T15.0.B156"))
    );
    assert_eq!(
        partitions(&vae),
        [(0, 0, 154630), (1, 154630, 386560), (3, 541190, 64667), (2, 605857, 12828)]
    );
    assert_eq!((vae.operators().len(), vae.weight_bytes(), vae.is_dynamic()), (46, Some(386560), false));
    assert_eq!(vae.inputs(), [floats("input", &[100, 784])]);
    assert_eq!(vae.outputs(), [floats("generation/output:0", &[100, 28, 28, 1])]);

    let pong = AscendModel::open(folder.join("a3c_pong_model.om")).unwrap();
    assert_eq!(
        (pong.name(), pong.soc_version(), pong.atc_version()),
        ("a3c_pong_model", None, Some("1.75.22.0.220"))
    );
    assert_eq!(partitions(&pong), [(0, 0, 32085), (1, 32085, 320000), (3, 352085, 20918), (2, 373003, 5644)]);
    assert_eq!((pong.operators().len(), pong.weight_bytes(), pong.is_dynamic()), (25, Some(320000), false));
    assert_eq!(pong.inputs(), [floats("s", &[1, 42, 42, 1])]);
    assert_eq!(pong.outputs(), [TensorSpec::fixed("out_a:0", DType::I32, &[1])]);
}

#[test]
#[ignore = "needs ../shared"]
fn real_json_files_are_read() {
    let folder = ascend_sample("atc-json");
    let text = fs::read_to_string(folder.join("sub_model.json")).unwrap();
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [format!("\u{feff}{text}").into_bytes(), utf16, text.clone().into_bytes()] {
        let model = open(content).unwrap();
        assert_eq!(
            (model.name(), model.soc_version(), model.operators().len()),
            ("sub_model", Some("Ascend310"), 19)
        );
        assert_eq!(model.inputs(), [floats("boxes_all", &[1000, 80, 4]), floats("scores_all", &[1000, 80])]);
        let gathered = floats("PartitionedCall_Gather_1221_gatherv2_3:0:output2", &[100]);
        let labels = TensorSpec::fixed("Reshape_1213:0:output1", DType::I64, &[100, 1]);
        assert_eq!(model.outputs(), [floats("Cast_1219:0:output0", &[100, 4]), gathered, labels]);
    }
    assert_refused(open(&text[..5000]), "is truncated");

    let model = AscendModel::open(folder.join("tdnn.json")).unwrap();
    assert_eq!(model.inputs(), [floats("feats", &[1, 1800, 23])]);
    assert_eq!(model.outputs(), [floats("Squeeze_391:0:output", &[1, 28])]);
    let named = |name| model.operators().iter().find(|operator| operator.name == name).unwrap();
    let (cast, conv) = (named("trans_Cast_0"), named("PartitionedCall_Conv_52_Conv2D_12"));
    assert_eq!((cast.original_names.len(), cast.outputs[0].origin_name.as_deref()), (0, Some("feats")));
    assert_eq!(cast.inputs, [("feats".to_owned(), 0)]);
    assert_eq!(conv.outputs[0].origin_shape, Some(vec![1, 512, 1, 1800]));
    let feeding = &named("trans_TransData_4").outputs[0];
    assert_eq!(
        (feeding.origin_name.as_deref(), feeding.origin_layout),
        (Some("Conv_52"), Some(Layout::Nchw))
    );
    assert_eq!(feeding.origin_shape, Some(vec![1, 23, 1, 1804]));
    let listing = model.to_string();
    let fused = "Conv2D_12 (Conv2D)  float16 NC1HWC0 [1, 32, 1, 1800, 16]\n      from Conv_52\n";
    for part in
        ["tdnn\n", "Ascend310\n", "(132 in all)", " 47  Const\n", " 16  TransData\n", " 5  Conv2D\n", fused]
    {
        assert!(listing.contains(part), "{part}");
    }
}

/// A model with gears, a 64-bit partition table and compressed attributes.
fn recent_om() -> Vec<u8> {
    let attribute =
        |field, key: &str, value: Vec<u8>| nested(field, [nested(1, key), nested(2, value)].concat());
    let texts = |texts: &[&str]| nested(1, texts.iter().flat_map(|text| nested(2, text)).collect::<Vec<_>>());
    let op = |name: &str, op_type: &str, rest: Vec<u8>| {
        let tensor = nested(33, [number(2, 1), shape(3, &[4, 3])].concat());
        nested(6, [nested(1, name), nested(2, op_type), tensor, rest].concat())
    };
    let graph = [
        op("second", "Data", attribute(10, "\0\x01", number(3, 1))),
        op("first", "Data", attribute(10, "\0\x01", number(3, 0))),
        op("ascend_mbatch_shape_data", "Data", attribute(10, "\0\x01", number(3, 2))),
        op("a\x1b[2J\n", "Add", attribute(10, "\0\x03\x02", nested(1, nested(3, [1, 0, 1])))),
        op("out", "NetOutput", nested(5, "first:0")),
    ];
    let names = [&["index"][..], &["unused"; 128], &["_datadump_original_op_names"]].concat();
    let tables = [
        attribute(11, "attr_name_enum", texts(&names)),
        attribute(11, "attr_value_enum", texts(&["x", "y"])),
    ];
    let model = [nested(1, "recent"), nested(7, graph.concat()), tables.concat()].concat();
    let len = model.len() as u64;
    let table = [2, 0, 0, len, 1, len, 5].map(u64::to_le_bytes).concat();
    let mut header = vec![0; 256];
    header[..12].copy_from_slice(b"IMOD\0\x01\0\0\0\0\0\x20");
    header[184..192].copy_from_slice(&(table.len() as u64 + len + 5).to_le_bytes());
    [header, table, model, vec![0; 5]].concat()
}

#[test]
fn the_wide_table_and_compressed_attributes_are_read() {
    let model = open(recent_om()).unwrap();
    assert_eq!(model.inputs(), [floats("first", &[4, 3]), floats("second", &[4, 3])]);
    assert_eq!(model.outputs(), [floats("first:0", &[4, 3])]);
    assert_eq!((model.is_dynamic(), model.weight_bytes()), (true, Some(5)));
    assert!(model.to_string().contains("  a\\u{1b}[2J\\n (Add)\n      from y, x\n"), "{model}");
}

#[test]
fn damaged_models_are_refused_or_read_within_their_size() {
    let whole = recent_om();
    (4..whole.len()).step_by(7).for_each(|len| assert_refused(open(&whole[..len]), "truncated"));
    let changed = |at: usize| [&whole[..at], &[0x7f], &whole[at + 1..]].concat();
    assert_refused(open(changed(259)), "partitions");
    assert_refused(open(changed(286)), "past its end");
    assert_refused(open(changed(80)), "encrypted");
    assert_refused(open("{}"), "holds no operators");
    assert_refused(open(""), "neither an .om nor");
    assert_survives_damage(&whole, 640, 1000);
}

#[test]
#[ignore = "needs ../shared"]
fn damaged_copies_of_a_real_model_are_refused_or_read_within_their_size() {
    assert_survives_damage(&fs::read(ascend_sample("om/a3c_pong_model.om")).unwrap(), 32_400, 100);
}

fn assert_survives_damage(om: &[u8], within: usize, cases: u32) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged.om");
    let property = |content: Vec<u8>| {
        fs::write(&path, &content).unwrap();
        oracles::om::check(&path);
        let text = open(&content).map_or_else(|error| error.to_string(), |model| model.to_string());
        prop_assert!(text.len() < 4 * content.len());
        Ok(())
    };
    runner(cases).run(&corrupted(om, within), property).unwrap();
}
