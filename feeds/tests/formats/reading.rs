use accelrig_feeds::{DType, FeedFile, StoredTensor, Tensor};
use accelrig_testkit::assert_refused;

use crate::support::{Folder, ints, ramp, read_all, single};

#[test]
fn every_type_and_layout_gives_the_same_values() {
    let folder = Folder::new();
    folder.python(
        "
for name in TYPES:
    array = ramp(name)
    onnx.save_tensor(numpy_helper.from_array(array, 'x'), f'{name}-raw.pb')
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    onnx.save_tensor(helper.make_tensor('x', code, array.shape, array.flatten()), f'{name}-typed.pb')
    safetensors.numpy.save_file({'x': array}, f'{name}.safetensors', {'by': 'test'})
    if name != 'bfloat16':
        odd = np.asfortranarray(array.astype(array.dtype.newbyteorder('>')))
        for version, content in enumerate([array, odd, odd], 1):
            with open(f'{name}-{version}.npy', 'wb') as file:
                np.lib.format.write_array(file, content, (version, 0))
        np.savez(f'{name}.npz', x=array)
        np.savez_compressed(f'{name}-deflated.npz', x=odd)",
    );
    for &dtype in DType::ALL {
        let endings =
            ["-raw.pb", "-typed.pb", ".safetensors", "-1.npy", "-2.npy", "-3.npy", ".npz", "-deflated.npz"];
        for ending in endings.iter().filter(|ending| dtype != DType::BF16 || !ending.contains(".np")) {
            let name = if ending.ends_with(".npy") { "" } else { "x" };
            let read = read_all(&folder.path(&format!("{dtype}{ending}"))).unwrap();
            assert_eq!(read, [(name.to_owned(), vec![ramp(dtype)])], "{dtype}{ending}");
        }
    }
}

#[test]
fn unusual_arrays_and_file_names() {
    let folder = Folder::new();
    folder.python(
        "
np.save('scalar', np.int32(-7))
np.save('empty', np.zeros((2, 0, 3), 'i4'))
np.save('flags', np.array([0, 1, 255], 'u1').view(bool))
for name in ['in disguise.bin', 'LOUD.NPY', 'bare']:
    np.save(open(name, 'wb'), ramp('int8'))
np.array([101, 0x227b] + [5] * 20, 'i8').tofile('tokens.RAW')",
    );
    let read = |name| single(&folder.path(name)).read().unwrap();
    assert_eq!(read("scalar.npy"), ints(&[], &[-7]));
    assert_eq!(read("empty.npy"), ints(&[2, 0, 3], &[]));
    assert_eq!(read("flags.npy").bytes(), [0, 1, 1]);
    for name in ["in disguise.bin", "LOUD.NPY", "bare"] {
        assert_eq!(read(name), ramp(DType::I8));
    }
    // These token ids start like a safetensors file.
    let tokens = folder.path("tokens.RAW");
    assert!(matches!(FeedFile::open(&tokens), Ok(FeedFile::Raw { bytes: 176 })));
    let raw = StoredTensor::raw(&tokens, DType::I64, &[2, 11]).unwrap().read().unwrap();
    assert_eq!(raw.as_slice::<i64>().unwrap()[..3], [101, 0x227b, 5]);
    assert_refused(
        StoredTensor::raw(&tokens, DType::I32, &[22]),
        "holds 176 bytes, but int32 [22] takes 88; int64 would fit",
    );
}

#[test]
fn large_arrays_are_read_in_any_order() {
    let folder = Folder::new();
    folder.python(
        "
np.save('tall', np.asfortranarray(np.arange(4_500_000, dtype='i8').reshape(1500, 1, 50, 60)))
np.save('wide', np.asfortranarray(np.arange(8_400_000, dtype='i8').reshape(2, 2100, 2000)))
np.savez_compressed('deflated', x=np.arange(300_000, dtype='i8'))",
    );
    let FeedFile::Named(deflated) = FeedFile::open(&folder.path("deflated.npz")).unwrap() else { panic!() };
    for (stored, firsts) in [
        // The first two are larger than the transposing window, and these reads cross its edges.
        (single(&folder.path("tall.npy")), [4_499_000, 4_193_500, 7]),
        (single(&folder.path("wide.npy")), [8_399_000, 4_199_500, 4_200_500]),
        (deflated[0].parts[0].clone(), [200_000, 3, 299_000]),
    ] {
        let mut reader = stored.reader().unwrap();
        let mut piece = Tensor::zeros(DType::I64, &[1000]).unwrap();
        for first in firsts {
            reader.read_at(first, piece.bytes_mut()).unwrap();
            assert!(piece.as_slice::<i64>().unwrap().iter().copied().eq(first as i64..first as i64 + 1000));
        }
        assert_refused(reader.read_at(stored.len() - 999, piece.bytes_mut()), "cannot read");
        assert_refused(reader.read_at(0, &mut [0; 3]), "cannot read");
    }
}

#[test]
fn numbered_arrays_join_only_when_they_are_a_whole_series() {
    let folder = Folder::new();
    folder.python(
        "
others = ['alone/0', 'input', 'input/0', 'input/1', 'gap/0', 'gap/2']
arrays = {f'x/{i}': np.int32(i) for i in reversed(range(12))} | {name: np.int32(0) for name in others}
np.savez('feed', **arrays)",
    );
    let entries = read_all(&folder.path("feed.npz")).unwrap();
    let names: Vec<&str> = entries.iter().map(|(name, _)| name.as_str()).collect();
    assert_eq!(names, ["x", "alone/0", "input", "input/0", "input/1", "gap/0", "gap/2"]);
    assert_eq!(entries[0].1, (0..12).map(|index| ints(&[], &[index])).collect::<Vec<_>>());
}

#[test]
fn a_stored_tensor_keeps_no_descriptor_and_notices_a_changed_file() {
    let folder = Folder::new();
    let path = folder.path("x.npy");
    accelrig_feeds::save_tensor(&path, "", &ramp(DType::F32)).unwrap();
    let stored = single(&path);
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap();
    assert!(descriptors.flatten().all(|link| link.path().read_link().ok().as_ref() != Some(&path)));
    accelrig_feeds::save_tensor(&path, "", &ramp(DType::I32)).unwrap();
    assert_refused(stored.read(), "changed while it was in use");
}
