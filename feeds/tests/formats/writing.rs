use accelrig_feeds::{DType, Fault, FeedWriter, Tensor, save_stored, save_tensor};
use accelrig_testkit::assert_refused;

use crate::support::{Folder, ints, ramp, read_all, single, write_feed};

const FEED_FILES: [&str; 3] = ["out.npz", "out.safetensors", "out.popef"];

#[test]
fn the_owners_of_each_format_read_every_type() {
    let folder = Folder::new();
    for &dtype in DType::ALL {
        let path = |ending| folder.path(&format!("{dtype}.{ending}"));
        save_tensor(&path("pb"), "x", &ramp(dtype)).unwrap();
        save_tensor(&path("bin"), "x", &ramp(dtype)).unwrap();
        save_stored(&path("npy"), "x", &single(&path("pb"))).unwrap();
        for ending in ["npz", "safetensors"] {
            write_feed(&path(ending), &[("odd", vec![ramp(DType::U8)]), ("x", vec![ramp(dtype); 2])]);
        }
    }
    folder.python(
        "
def same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape) and (actual == expected).all()
for name in TYPES:
    exact, widened = ramp(name), ramp(name.replace('bfloat16', 'float32'))
    proto = onnx.load_tensor(f'{name}.pb')
    assert proto.name == 'x'
    same(numpy_helper.to_array(proto), exact)
    same(np.fromfile(f'{name}.bin', name), exact.flatten())
    same(np.load(f'{name}.npy'), widened)
    same(np.load(f'{name}.npz')['x'], np.stack([widened] * 2))
    same(safetensors.numpy.load_file(f'{name}.safetensors')['x'], np.stack([exact] * 2))",
    );
}

#[test]
fn any_name_comes_back() {
    let folder = Folder::new();
    let long = "n".repeat(3000);
    let names =
        ["/abs", "../up", "a:0", "输出", "dir/", "a\\b", "", &long, "input", "input/1", "split/0", "split/1"];
    let entries: Vec<_> = (0..).zip(names).map(|(value, name)| (name, vec![ints(&[], &[value])])).collect();
    let expected: Vec<_> =
        (0..).zip(names).map(|(value, name)| (name.to_owned(), vec![ints(&[1], &[value])])).collect();
    for file in FEED_FILES {
        write_feed(&folder.path(file), &entries);
        assert_eq!(read_all(&folder.path(file)).unwrap(), expected, "{file}");
    }
    folder.python(&format!(
        "
expected = {{name: [value] for value, name in enumerate({names:?})}}
for loaded in [np.load('out.npz'), safetensors.numpy.load_file('out.safetensors')]:
    assert {{key: loaded[key].tolist() for key in loaded}} == expected"
    ));
}

#[test]
fn varying_shapes_become_parts() {
    let folder = Folder::new();
    let requests = vec![ints(&[1], &[1]), ints(&[1], &[2]), ints(&[2], &[3, 4]), ints(&[1], &[5])];
    let entries = [("x", requests.clone()), ("y", requests.clone()), ("y/1", vec![ints(&[], &[9])])];
    let runs = vec![ints(&[2, 1], &[1, 2]), ints(&[1, 2], &[3, 4]), ints(&[1, 1], &[5])];
    for (file, parts) in FEED_FILES.into_iter().zip([&requests, &requests, &runs]) {
        write_feed(&folder.path(file), &entries);
        let expected = [("x", parts.clone()), ("y", parts.clone()), ("y/1", vec![ints(&[1], &[9])])];
        assert_eq!(
            read_all(&folder.path(file)).unwrap(),
            expected.map(|(name, parts)| (name.to_owned(), parts))
        );
    }
    folder.python(
        "
out = np.load('out.npz')
assert [out[f'x/{i}'].tolist() for i in range(4)] == [[1], [2], [3, 4], [5]]
assert out['y/1'].tolist() == [9]",
    );
}

#[test]
fn interleaved_names_spool_apart() {
    for (name_count, requests, row) in [(1000, 3, 1500), (2, 3, 200_000)] {
        let folder = Folder::new();
        let names: Vec<String> = (0..name_count).map(|index| format!("t{index}")).collect();
        let content = |entry: usize, request: usize| -> Vec<u8> {
            let element = ((entry * requests + request) as i32).to_le_bytes();
            element.repeat(row)
        };
        let mut writer = FeedWriter::create(&folder.path("out.npz"), &names).unwrap();
        for request in 0..requests {
            for entry in 0..name_count {
                let tensor = Tensor::from_bytes(DType::I32, &[row], &content(entry, request)).unwrap();
                writer.append(entry, &tensor).unwrap();
            }
        }
        writer.finish().unwrap();
        assert_eq!(folder.file_count(), 1);
        let entries = read_all(&folder.path("out.npz")).unwrap();
        assert_eq!(entries.len(), name_count);
        for (entry, (_, parts)) in entries.iter().enumerate() {
            let expected: Vec<_> = (0..requests).map(|request| content(entry, request)).collect();
            assert!(parts[0].bytes() == expected.concat(), "entry {entry}");
        }
    }
}

#[test]
fn an_unfinished_feed_leaves_the_earlier_file() {
    let folder = Folder::new();
    let path = folder.path("out.popef");
    std::fs::write(&path, "earlier").unwrap();
    let mut writer = FeedWriter::create(&path, &["x".into()]).unwrap();
    writer.append(0, &ramp(DType::F32)).unwrap();
    drop(writer);
    assert_eq!(std::fs::read(&path).unwrap(), b"earlier");
    assert_eq!(folder.file_count(), 1);
}

#[test]
fn bad_outputs_fail_at_once() {
    let folder = Folder::new();
    let create = |file, names: &[&str]| {
        let names: Vec<String> = names.iter().map(|name| name.to_string()).collect();
        FeedWriter::create(&folder.path(file), &names).map(drop)
    };
    assert_refused(create("out.txt", &["x"]), ".popef, .npz or .safetensors");
    assert_refused(create("out.npz", &["x", "x"]), "given twice");
    assert_refused(create("out.safetensors", &["__metadata__"]), "reserves");
    assert_refused(save_tensor(&folder.path("x.npz"), "x", &ramp(DType::U8)), ".npy, .pb or .bin");
    std::fs::write(folder.path("file"), "").unwrap();
    assert_eq!(create("file/out.npz", &["x"]).unwrap_err().fault(), Fault::System);
}
