use accelrig_feeds::popef::{PackedModel, Popef, write_feeds, write_model};
use accelrig_feeds::{DType, Dim, FeedEntry, FeedFile, StoredTensor, TensorSpec};
use accelrig_testkit::assert_refused;

use crate::support::{Folder, ints, ramp, read_all};

#[test]
fn feeds_are_listed_and_read_back() {
    let folder = Folder::new();
    let path = folder.path("feed.data");
    let entry =
        |name: &str, tensor| FeedEntry { name: name.into(), parts: vec![StoredTensor::in_memory(tensor)] };
    write_feeds(&path, &[entry("input", ramp(DType::BF16)), entry("a\n\x1bb", ints(&[], &[7]))]).unwrap();
    assert!(Popef::is_popef(&path));
    let expected = [("input".into(), vec![ramp(DType::F32)]), ("a\n\x1bb".into(), vec![ints(&[1], &[7])])];
    assert_eq!(read_all(&path).unwrap(), expected);
    let listing = r#"
Executables:
Feeds:
  Name: "input":
    Version:
    Available read size: 96
    Number of tensors: 2
    TensorInfo: { dtype: F32, sizeInBytes: 48, shape [3, 4] }
  Name: "a\n\u{1b}b":
    Version:
    Available read size: 4
    Number of tensors: 1
    TensorInfo: { dtype: S32, sizeInBytes: 4, shape [] }
Opaque blobs:
  Name: "accelrig.format":
    Version:
    Executable:
    Available read size: 16
"#;
    assert_eq!(Popef::open(&path).unwrap().to_string(), format!("PopEF file: {}{listing}", path.display()));
}

/// Blobs assembled word by word from the Cap'n Proto encoding rules, with no stamp of ours.
#[test]
fn blobs_of_another_producer_are_read() {
    let folder = Folder::new();
    folder.python(
        r"
def record(offset, words, pointers): return struct.pack('<IHH', offset << 2, words, pointers)
def array(offset, size_code, count): return struct.pack('<II', offset << 2 | 1, count << 3 | size_code)
def word(value): return struct.pack('<q', value)
def message(*words): return struct.pack('<II', 0, len(words)) + b''.join(w.ljust(8, b'\0') for w in words)
def blob(kind, description, payload):
    size = word(48 + len(description) + len(payload))
    return message(record(0, 2, 1), word(kind), size, array(0, 2, 4), b'3.4') + description + payload
def named(name, code): return [array(1, 2, len(name) + 1), record(1, 1, 1), name, word(code), array(0, 5, 1), word(2)]
open('other.popef', 'wb').write(
    blob(0, message(record(0, 1, 1), word(-1), array(0, 2, 4), b'exe'), b'code')
    + blob(2, message(record(0, 0, 2), *named(b'w', 9)), struct.pack('<2i', 5, 6))
    + blob(2, message(record(0, 0, 2), *named(b'tiny', 13)), b'ab')
    + blob(3, message(record(0, 1, 2), word(2), *named(b'x', 9)), struct.pack('<5i', 1, 2, 3, 4, 0)))",
    );
    let popef = Popef::open(&folder.path("other.popef")).unwrap();
    let executable = &popef.executables[0];
    assert_eq!((&*executable.name, &*executable.version, executable.compressed), ("exe", "3.4", false));
    assert_eq!(executable.payload.read().unwrap(), b"code");
    assert_eq!(popef.tensors[0].stored().unwrap().read().unwrap(), ints(&[2], &[5, 6]));
    assert_refused(popef.tensors[1].stored(), "F8143");
    assert_eq!(popef.feeds[0].stored().unwrap().read().unwrap(), ints(&[2, 2], &[1, 2, 3, 4]));
    assert_eq!(PackedModel::find(&[popef]).unwrap(), None);
}

#[test]
fn a_packed_model_is_found_whole_or_split() {
    let folder = Folder::new();
    let path = folder.path("model.popef");
    let inputs: Vec<_> =
        (0..300).map(|i| TensorSpec::fixed(format!("in{i}"), DType::ALL[i % 13], &[i, 2])).collect();
    let outputs = [TensorSpec::fixed("in3", DType::F32, &[])];
    write_model(&path, "net", b"onnx bytes", &inputs, &outputs).unwrap();
    let whole = Popef::open(&path).unwrap();
    assert!(whole.to_string().contains("Name: \"in3\":\n    Type: OUTPUT\n"));
    assert_refused(FeedFile::open(&path), "holds a model and no feeds");

    let bytes = std::fs::read(&path).unwrap();
    let blob_end = |start: usize| start + usize::from_le_bytes(bytes[start + 24..][..8].try_into().unwrap());
    let (stamp_end, metadata_end) = (blob_end(0), blob_end(blob_end(0)));
    let open = |name, content: &[u8]| {
        std::fs::write(folder.path(name), content).unwrap();
        Popef::open(&folder.path(name))
    };
    let split =
        [open("a", &bytes[metadata_end..]).unwrap(), open("b", &bytes[stamp_end..metadata_end]).unwrap()];
    for files in [std::slice::from_ref(&whole), &split] {
        let model = PackedModel::find(files).unwrap().unwrap();
        assert_eq!(
            (&model.onnx[..], &model.inputs, &model.outputs[..]),
            (&b"onnx bytes"[..], &inputs, &outputs[..])
        );
    }
    assert_refused(PackedModel::find(&split[..1]), "metadata of the model \"net\" is missing");
    assert_refused(PackedModel::find(&[open("twice", &bytes.repeat(2)).unwrap()]), "second model");
    assert_refused(open("cut", &bytes[..metadata_end]), "truncated");
    let mut newer = bytes.clone();
    newer[stamp_end - 16] = 2;
    assert_refused(open("newer", &newer), "format version 2");
}

#[test]
fn anchors_need_fixed_shapes() {
    let input = TensorSpec { name: "x".into(), dtype: DType::F32, dims: Some(vec![Dim::Named("N".into())]) };
    assert_refused(write_model(&Folder::new().path("m.popef"), "m", b"", &[input], &[]), "[N]");
}
