use accelrig_feeds::FeedFile;
use accelrig_testkit::assert_refused;

use crate::support::{Folder, read_all};

#[test]
fn each_bad_file_gets_one_clear_line() {
    let folder = Folder::new();
    folder.python(
        r#"
import gzip, os, pickle
def put(name, content): open(name, 'wb').write(content)
np.save('objects', np.array([{}], object))
np.savez('objects', x=np.array([{}], object))
np.save('strings', np.array(['a']))
np.save('records', np.zeros(2, [('a', 'i4')]))
np.save('complex', np.zeros(2, 'c8'))
np.save('good', ramp('float32'))
good = open('good.npy', 'rb').read()
put('short.npy', good[:-1])
put('twice.npy', good + good)
put('packed.npy', gzip.compress(good))
put('pickle.npy', pickle.dumps([1]))
put('pointer.bin', b'version https://git-lfs.example/spec/v1\n')
put('empty.npz', b'')
for ending in ['npy', 'npz', 'safetensors', 'popef', 'pb', 'txt']:
    put(f'text.{ending}', b'only some words')
for name, shape in [('huge', (1 << 40,)), ('absurd', (1 << 40, 1 << 40))]:
    with open(f'{name}.npy', 'wb') as file:
        np.lib.format.write_array_header_1_0(file, dict(descr='<f4', fortran_order=False, shape=shape))
model = helper.make_model(helper.make_graph([], 'g', [], []), producer_name='test').SerializeToString()
put('model.pb', model)
put('model.onnx', model)
onnx.save_tensor(helper.make_tensor('s', onnx.TensorProto.STRING, [1], [b'a']), 'strings.pb')
onnx.save_tensor(onnx.TensorProto(data_type=1, dims=[1 << 40]), 'huge.pb')
onnx.save_tensor(onnx.TensorProto(data_type=3, dims=[1], int32_data=[300]), 'overflow.pb')
put('sequence.pb', numpy_helper.from_list([ramp('int8')], 's').SerializeToString())
os.mkdir('folder.npy')"#,
    );
    for (name, expected) in [
        ("objects.npy", "pickled"),
        ("objects.npz", "member \"x\": holds pickled"),
        ("pickle.npy", "pickled"),
        ("strings.npy", "strings"),
        ("strings.pb", "strings"),
        ("records.npy", "structured"),
        ("complex.npy", "complex numbers"),
        ("short.npy", "takes 96 bytes, and 95 follow"),
        ("twice.npy", "longer than its array"),
        ("packed.npy", "gzip"),
        ("pointer.bin", "git-lfs"),
        ("empty.npz", "is empty"),
        ("text.npy", "not an .npy"),
        ("text.npz", "not an .npz"),
        ("text.safetensors", "not a .safetensors"),
        ("text.popef", "not a PopEF"),
        ("text.pb", "not an ONNX TensorProto"),
        ("text.txt", "no known tensor format"),
        ("huge.npy", "truncated"),
        ("absurd.npy", "impossibly large"),
        ("huge.pb", "0 values in float_data"),
        ("overflow.pb", "300, which does not fit int8"),
        ("model.pb", "ONNX model"),
        ("model.onnx", "ONNX model"),
        ("sequence.pb", "ONNX sequence"),
        ("folder.npy", "is a folder"),
        ("missing.npy", "No such file"),
    ] {
        let opened = FeedFile::open(&folder.path(name));
        assert_refused(opened.clone(), expected);
        assert_refused(opened, name);
    }
}

#[test]
fn a_flipped_bit_in_an_archive_is_noticed() {
    let folder = Folder::new();
    folder.python(
        "
noise = np.random.default_rng(0).integers(0, 256, 200_000, 'u1')
for name, save in [('stored.npz', np.savez), ('deflated.npz', np.savez_compressed)]:
    save(name, x=noise)
    content = bytearray(open(name, 'rb').read())
    content[150_000] ^= 1
    open(name, 'wb').write(content)",
    );
    assert_refused(read_all(&folder.path("stored.npz")), "checksum");
    assert_refused(read_all(&folder.path("deflated.npz")), "checksum");
}
