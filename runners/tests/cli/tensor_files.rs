//! One input's file, however it was saved.

use crate::support::{FIXED, Scratch};

#[test]
fn every_layout_gives_the_same_values() {
    let scratch = Scratch::with_model(
        FIXED,
        "
        x = ramp(2, 3)
        os.mkdir('in')
        def save(name, array, version=None):
            with open(f'in/{name}', 'wb') as file:
                np.lib.format.write_array(file, array, version)
        save('big.npy', x.astype('>f4'))
        save('fortran.npy', np.asfortranarray(x))
        save('v2.npy', x, (2, 0))
        save('v3.npy', x, (3, 0))
        save('flat.npy', x.ravel())
        save('disguised.bin', x)
        save('CAPITALS.NPY', x)
        save('with space, comma and 数据=1.npy', x)
        x.tofile('in/raw.bin')
        onnx.save_tensor(numpy_helper.from_array(x), 'in/proto.pb')
        ",
    );
    let each = r#"for file in in/*; do
        real-data -o "out/bare $file.npz" m.onnx "$file"
        real-data -o "out/pair $file.npz" m.onnx "x=$file"
        real-data -o "out/flag $file.npz" m.onnx --input_data "$file"
    done"#;
    scratch.run(each).succeeds();
    scratch.python(
        "
        results = list(Path('out').rglob('*.npz'))
        assert len(results) == 30
        for result in results:
            same(np.load(result)['y'], ramp(1, 2, 3))
        ",
    );
}

#[test]
fn scalars_and_empty_arrays_pass_through() {
    let scratch = Scratch::with_model(
        "g (float s, float[N,3] e) => (float t, float[N,3] f) { t = Neg(s) f = Identity(e) }",
        "np.save('s.npy', np.float32(2.5)); np.save('e.npy', ramp(0, 3))",
    );
    scratch.run("real-data -o out.npz m.onnx s=s.npy e=e.npy").succeeds();
    scratch.python(
        "out = np.load('out.npz'); same(out['t'], np.float32([-2.5])); same(out['f'], ramp(1, 0, 3))",
    );
}

#[test]
fn other_types_are_converted_by_value_or_refused() {
    let scratch = Scratch::with_model(
        "g (float[2] f, int32[2] i) => (float[2] g, int32[2] j) { g = Identity(f) j = Identity(i) }",
        "
        for name, values in dict(f=[0.5, -3.0], i=[7, -2**31], large=[1, 2**31], fraction=[1.0, 2.5]).items():
            np.save(name, values)
        ",
    );
    let run = |file: &str| scratch.run(&format!("real-data -o out.npz m.onnx f=f.npy i={file}"));
    run("i.npy").succeeds().remarks("float64 to float32").remarks("int64 to int32");
    run("large.npy").refuses(&["large.npy", "2147483648"]);
    run("fraction.npy").refuses(&["fraction.npy", "2.5"]);
    scratch.python(
        "out = np.load('out.npz'); same(out['g'], np.float32([[0.5, -3]])); same(out['j'], np.int32([[7, -2**31]]))",
    );
}

#[test]
fn every_type_survives_a_run() {
    let scratch = Scratch::new();
    scratch.python(
        "
        import safetensors.numpy
        types = {name: name for name in 'bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16'.split()}
        types |= {'float': 'float32', 'double': 'float64', 'bfloat16': 'float32'}
        side = lambda prefix: ', '.join(f'{name}[3] {prefix}{name}' for name in types)
        body = ' '.join(f'y{name} = Identity(x{name})' for name in types)
        save_model('m.onnx', f'g ({side(\"x\")}) => ({side(\"y\")}) {{ {body} }}')
        top = lambda dtype: np.iinfo(dtype).max if 'int' in dtype else 1.5
        values = {name: np.array([0, 1, top(dtype)], dtype) for name, dtype in types.items()}
        safetensors.numpy.save_file({f'x{name}': it for name, it in values.items()}, 'in.safetensors')
        subprocess.run('real-data -o out.npz m.onnx in.safetensors'.split(), check=True)
        for name, expected in values.items():
            same(np.load('out.npz')[f'y{name}'], expected[None])
        ",
    );
}

#[test]
fn wrong_shapes_sizes_and_pickles_are_refused() {
    let scratch = Scratch::with_model(
        FIXED,
        "
        np.save('turned.npy', ramp(3, 2))
        np.save('none.npy', ramp(0, 2, 3))
        np.save('pickled.npy', np.array([{}, []], object))
        for name, size in dict(long=26, short=20, half=12).items():
            Path(f'{name}.bin').write_bytes(bytes(size))
        ",
    );
    for (file, phrases) in [
        ("turned.npy", &["turned.npy", "[3, 2]", "[2, 3]"][..]),
        ("none.npy", &["no samples"]),
        ("pickled.npy", &["pickled.npy", "object"]),
        ("long.bin", &["long.bin", "26", "24"]),
        ("short.bin", &["short.bin", "20", "24"]),
        ("half.bin", &["half.bin", "12", "24", "float16"]),
    ] {
        scratch.run(&format!("real-data -o out.npz m.onnx {file}")).refuses(phrases);
    }
    assert!(!scratch.path("out.npz").exists());
}

#[test]
fn a_large_array_is_checked_against_its_archives_checksum() {
    let scratch = Scratch::new();
    scratch.python(
        "
        np.savez('good.npz', x=np.zeros(1 << 22, 'uint8'))
        content = bytearray(Path('good.npz').read_bytes())
        content[3_000_000] ^= 1
        Path('bad.npz').write_bytes(content)
        ",
    );
    scratch.run("compare good.npz bad.npz").refuses(&["bad.npz", "checksum"]);
}
