//! Damaged inputs and failing disks lose nothing.

use std::os::unix::fs::PermissionsExt;

use crate::support::{FIXED, Scratch};

#[test]
fn damaged_feeds_get_one_line_and_leave_the_earlier_output() {
    let scratch = Scratch::with_model(
        FIXED,
        "
        import safetensors.numpy
        x = ramp(50, 2, 3)
        np.save('x.npy', x), np.savez('x.npz', x=x), safetensors.numpy.save_file({'x': x}, 'x.safetensors')
        onnx.save_tensor(numpy_helper.from_array(x, 'x'), 'x.pb')
        subprocess.run('accelrig popef pack --feed x=x.npy -o x.popef'.split(), check=True)
        os.mkdir('bad')
        for kind in ['npy', 'npz', 'safetensors', 'pb', 'popef']:
            whole = Path(f'x.{kind}').read_bytes()
            damaged = dict(empty=b'', head=whole[:9], half=whole[: len(whole) // 2], tail=whole[:-1])
            for name, content in (damaged | dict(page=b'<!DOCTYPE html><h1>404</h1>\\n')).items():
                Path(f'bad/{name}.{kind}').write_bytes(content)
        flipped = bytearray(Path('x.npz').read_bytes())
        flipped[600] ^= 1
        Path('bad/flipped.npz').write_bytes(flipped)
        ",
    );
    scratch.write("out.npz", "earlier");
    let before = scratch.list(".");
    for file in scratch.list("bad") {
        scratch.run(&format!("real-data -o out.npz m.onnx bad/{file}")).refuses(&[&file]);
    }
    assert_eq!((scratch.read("out.npz"), scratch.list(".")), (b"earlier".into(), before));
}

#[test]
fn damaged_models_get_one_line() {
    let scratch = Scratch::new();
    scratch.write("out.npz", "earlier");
    for kind in ["onnx", "popef"] {
        let whole = scratch.read(&format!("examples/digits.{kind}"));
        scratch.write(&format!("half.{kind}"), &whole[..whole.len() / 2]);
        scratch.write(&format!("empty.{kind}"), "");
    }
    scratch.write("pointer.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n");
    scratch.write("page.xml", "<html></html>");
    let damaged = ["half.onnx", "half.popef", "empty.onnx", "empty.popef", "pointer.onnx", "page.xml"];
    for model in
        damaged.iter().chain(&["absent.onnx", "examples", "examples/labels.txt", "examples/feed.popef"])
    {
        scratch.run(&format!("bench-callbacks {model}")).refuses(&[model]);
        scratch.run(&format!("real-data -o out.npz {model} examples/feed.popef")).refuses(&[model]);
    }
    scratch.run("mkfifo pipe.onnx; bench-callbacks pipe.onnx").refuses(&["pipe.onnx", "regular file"]);
    scratch.run("accelrig popef dump half.popef").refuses(&["half.popef"]);
    scratch.run("accelrig popef unpack examples/digits.onnx -o folder").refuses(&["digits.onnx"]);
    assert_eq!(scratch.read("out.npz"), b"earlier");
}

#[test]
fn a_full_disk_leaves_the_earlier_file() {
    let scratch = Scratch::with_model(FIXED, "np.save('x.npy', ramp(4000, 2, 3))");
    for (output, line) in [
        ("out.npz", "real-data m.onnx x.npy -o"),
        ("out.popef", "real-data m.onnx x.npy -n 100 -o"),
        ("out.json", "bench-callbacks m.onnx --json"),
        ("model.popef", "accelrig popef pack examples/digits.onnx -o"),
    ] {
        scratch.write(output, "earlier");
        let before = scratch.list(".");
        scratch.run(&format!("ulimit -f 1; {line} {output}")).fails(3, &[output]);
        assert_eq!((scratch.read(output), scratch.list(".")), (b"earlier".into(), before));
    }
}

#[test]
fn an_output_never_replaces_an_input() {
    let scratch =
        Scratch::with_model(FIXED, "np.savez('x.npz', x=ramp(2, 3)); os.symlink('x.npz', 'link.npz')");
    let before = scratch.read("x.npz");
    for flags in ["-o x.npz", "-o ./link.npz", "-o out.npz --json m.onnx"] {
        scratch.run(&format!("real-data m.onnx x.npz {flags}")).refuses(&["is an input"]);
    }
    scratch.run("real-data m.onnx x.npz -o out.npz --json ./out.npz").refuses(&["two outputs"]);
    scratch.run("real-data m.onnx x.npz -o out.txt").refuses(&["out.txt", ".npz"]);
    assert_eq!(scratch.read("x.npz"), before);
}

#[test]
fn outputs_are_closed_to_other_users() {
    let scratch = Scratch::new();
    for (umask, file_mode, folder_mode) in [("000", 0o640, 0o750), ("077", 0o600, 0o700)] {
        let flags = format!("-o {umask}/out.npz --json {umask}/out.json --hlog {umask}/out.hlog");
        scratch
            .run(&format!("umask {umask}; real-data examples/digits.popef examples/feed.popef {flags}"))
            .succeeds();
        let mode = |name: &str| scratch.path(name).metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode(umask), folder_mode);
        assert_eq!(["npz", "json", "hlog"].map(|kind| mode(&format!("{umask}/out.{kind}"))), [file_mode; 3]);
    }
}
