//! A model's parts are loaded once for all samples, and still compute each sample's own values.

use crate::support::{Scratch, culprits};

/// The weights are large enough to be mapped, and the Reshape depends on the input's shape.
fn with_wide_model() -> Scratch {
    let model = "g (float[N,512] x) => (float[N,512] y) {
        a = MatMul(x, w1) b = Tanh(a) shape = Shape(x) c = Reshape(b, shape) y = MatMul(c, w2) }";
    let script = "
        model, random = onnx.load('m.onnx'), np.random.default_rng(0)
        for name in ['w1', 'w2']:
            model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.05, (512, 512)).astype('f'), name))
        onnx.save(model, 'm.onnx')
        edit_model('m.onnx', 'damaged.onnx', w2=lambda w: 2 * w)
        onnx.save(model, 'split.onnx', save_as_external_data=True, location='weights')
        for count in [2, 6]:
            np.savez(f'x{count}.npz', x=random.standard_normal((count, 3, 512), 'f'))
    ";
    Scratch::with_model(model, script)
}

#[test]
fn further_samples_and_shapes_load_nothing() {
    with_wide_model().python(
        "
        import ctypes, struct
        def opens(line):
            '''How often a command opens the weights, as every load does. Closes keep the events from being merged.'''
            libc, opened, closed = ctypes.CDLL(None), 0x20, 0x10
            watch = libc.inotify_init1(os.O_NONBLOCK)
            assert libc.inotify_add_watch(watch, b'weights', opened | closed) > 0
            subprocess.run(line.split(), check=True)
            return sum(mask == opened for _, mask, _, _ in struct.iter_unpack('4I', os.read(watch, 1 << 20)))
        for line in [
            'offline-dump --model_path split.onnx --input_data x{}.npz',
            'offline-dump --model_path split.onnx --input_data x{}.npz --device openvino --precision f32',
            'offline-dump --model_path split.onnx --dim N=1~{}',
            'compare split.onnx split.onnx --input_data x{}.npz',
        ]:
            few, many = (opens(line.format(count)) for count in [2, 6])
            assert few == many, (line, few, many)
        ",
    );
}

#[test]
fn weights_are_read_in_place_at_any_alignment_and_behind_links() {
    let scratch = with_wide_model();
    scratch.python(
        "
        model, x = onnx.load('m.onnx'), np.load('x2.npz')['x'][0]
        w1, w2 = (numpy_helper.to_array(it) for it in model.graph.initializer)
        np.save('x.npy', x)
        os.mkdir('links')
        for shift, link in enumerate([os.link, os.symlink] * 2):
            model.producer_name = 'p' * (1 + shift)
            onnx.save(model, f'{shift}.onnx')
            link(os.path.abspath(f'{shift}.onnx'), f'links/{shift}.onnx')
            line = f'offline-dump --model_path links/{shift}.onnx --input_data x.npy -o out{shift}'
            assert not subprocess.run(line.split(), check=True, capture_output=True).stderr
            assert_allclose(np.load(dumped(f'out{shift}')['y']), np.tanh(x @ w1) @ w2, atol=1e-4)
        ",
    );
}

#[test]
fn kept_parts_compute_each_sample_and_shape() {
    let scratch = with_wide_model();
    scratch
        .run(
            "offline-dump --model_path m.onnx --input_data x6.npz -o samples
            offline-dump --model_path m.onnx --dim N=1~4 -o shapes
            offline-dump --model_path m.onnx --dim N=1~4 -o compiled --device openvino --precision f32",
        )
        .succeeds();
    scratch.python(
        "
        w1, w2 = (numpy_helper.to_array(it) for it in onnx.load('m.onnx').graph.initializer)
        for tree, count in [('samples', 6), ('shapes', 4), ('compiled', 4)]:
            root, content = manifest(tree)
            for number in range(count):
                [x] = content['samples'][number]['inputs']
                x = np.fromfile(root / x['file'], 'f').reshape(x['shape'])
                assert_allclose(np.load(dumped(tree, number)['y']), np.tanh(x @ w1) @ w2, atol=1e-4)
        ",
    );
    assert_eq!(scratch.compare("m.onnx compiled", 0)["samples"], 4);
    let report = scratch.compare("m.onnx damaged.onnx --input_data x6.npz", 1);
    assert!(culprits(&report) == ["MatMul_4"] && report["failing_samples"].as_array().unwrap().len() == 6);
}
