//! Images as samples, beside what Pillow makes of them.

use crate::support::Scratch;

const NCHW: &str = "g (float[N,3,24,32] x) => (float[N,3,24,32] y) { y = Identity(x) }";
/// Smooth, with an edge, as a photograph is.
const PICTURES: &str = "
from PIL import Image, ImageOps
def pictures():
    rows, columns = np.mgrid[:90, :141]
    planes = [127 + 120 * np.sin(rows / 7 + k) * np.cos(columns / 11 - k) for k in range(3)]
    photo = Image.fromarray(np.where(rows[..., None] > 60, 30, np.stack(planes, -1)).astype('u1'))
    os.mkdir('in')
    photo.save('in/1.png'), photo.save('in/2.bmp'), photo.save('in/3.JPG', quality=92)
    photo.convert('L').save('in/4.png'), photo.quantize(64).save('in/5.png')
    Image.merge('RGBA', [*photo.split(), photo.getchannel(0)]).save('in/6.png')
    for orientation in 3, 6, 7:
        exif = Image.Exif()
        exif[274] = orientation
        photo.save(f'in/1{orientation}.jpeg', exif=exif, subsampling=0)
def opened(mode):
    paths = sorted(Path('in').iterdir(), key=lambda it: int(it.stem))
    return [ImageOps.exif_transpose(Image.open(path)).convert(mode) for path in paths]
def cropped(image, short, height, width, method):
    scale = short / min(image.size)
    image = image.resize([short if side == min(image.size) else int(side * scale) for side in image.size], method)
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))
";

fn with_pictures(model: &str) -> Scratch {
    Scratch::with_model(model, &format!("{PICTURES}\npictures()"))
}

/// `pixels` is an expression for the bytes of `image`, and `undo` one for those that `y` stands for, in HWC.
#[track_caller]
fn matches(scratch: &Scratch, flags: &str, mode: &str, pixels: &str, undo: &str) {
    scratch.run(&format!("real-data m.onnx in {flags} -o out.npz")).succeeds().remarks("images for 'x' are");
    scratch.python(&format!(
        "{PICTURES}\nfor image, y in zip(opened('{mode}'), np.load('out.npz')['y'][:, 0], strict=True):\n    \
         assert_allclose({undo}, np.asarray({pixels}, float), atol=2.01)"
    ));
}

#[test]
fn pixels_are_pillows_in_every_format_and_rotation() {
    let scratch = with_pictures(NCHW);
    let plain = "image.resize((32, 24), Image.BILINEAR)";
    matches(&scratch, "", "RGB", plain, "255 * y.transpose(1, 2, 0)");
    let flags = "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225";
    matches(
        &scratch,
        flags,
        "RGB",
        plain,
        "255 * (y.transpose(1, 2, 0) * [0.229, 0.224, 0.225] + [0.485, 0.456, 0.406])",
    );
    matches(
        &scratch,
        "--bgr --mean 104,117,123",
        "RGB",
        plain,
        "(y.transpose(1, 2, 0) + [104, 117, 123])[..., ::-1]",
    );

    scratch.write(
        "preprocessor_config.json",
        r#"{"do_resize": true, "size": {"shortest_edge": 36}, "resample": 3, "do_center_crop": true,
            "crop_size": {"height": 24, "width": 32}, "do_normalize": true, "image_mean": [0.5, 0.5, 0.5], "image_std": [0.25, 0.25, 0.25]}"#,
    );
    for flags in
        ["--preprocess preprocessor_config.json", "--resize 36 --interpolation bicubic --mean 0.5 --std 0.25"]
    {
        matches(
            &scratch,
            flags,
            "RGB",
            "cropped(image, 36, 24, 32, Image.BICUBIC)",
            "255 * (y.transpose(1, 2, 0) / 4 + 0.5)",
        );
    }
    assert!(
        scratch.report("bench-queues m.onnx --feed in --bgr")["preprocessing"]
            .as_str()
            .unwrap()
            .contains("BGR")
    );
}

#[test]
fn the_input_says_the_layout_the_channels_and_the_type() {
    let plain = "image.resize((32, 24), Image.BILINEAR)";
    matches(
        &with_pictures("g (uint8[1,24,32,3] x) => (uint8[1,24,32,3] y) { y = Identity(x) }"),
        "",
        "RGB",
        plain,
        "y",
    );
    matches(
        &with_pictures("g (float[N,1,24,32] x) => (float[N,1,24,32] y) { y = Identity(x) }"),
        "",
        "L",
        plain,
        "255 * y[0]",
    );
}

#[test]
fn an_image_with_no_batch_axis_is_one_item() {
    let scratch = with_pictures("g (float[24,32,3] x) => (float[24,32,3] y) { y = Identity(x) }");
    assert_eq!(scratch.report("real-data m.onnx in -o out/")["items"], 9);
}

#[test]
fn a_damaged_image_and_a_bomb_are_refused_by_name() {
    let scratch = with_pictures(NCHW);
    scratch.python(
        "
        import struct, zlib
        chunk = lambda kind, data: struct.pack('>I', len(data)) + kind + data + struct.pack('>I', zlib.crc32(kind + data))
        header = struct.pack('>IIBBBBB', 60000, 60000, 8, 2, 0, 0, 0)
        Path('bomb.png').write_bytes(b'\\x89PNG\\r\\n\\x1a\\n' + chunk(b'IHDR', header) + chunk(b'IDAT', zlib.compress(bytes(10**6))) + chunk(b'IEND', b''))
        ",
    );
    scratch.run("real-data m.onnx bomb.png -o out.npz").refuses(&["bomb.png", "60000"]);
    for (name, content) in [
        ("html.jpg", "echo '<html>'"),
        ("cut.png", "head -c 900 in/1.png"),
        ("cut.jpg", "head -c 1500 in/3.JPG"),
    ] {
        scratch.run(&format!("{content} > in/{name}; real-data m.onnx in -o out.npz")).fails(2, &[name]);
        scratch.run(&format!("rm in/{name}; test ! -e out.npz")).succeeds();
    }
    scratch.run("real-data m.onnx in --std 0 -o out.npz").refuses(&["--std"]);
}

#[test]
fn damaged_images_never_crash() {
    let scratch = with_pictures(NCHW);
    scratch.python(
        "
        random = np.random.default_rng(0)
        for path in sorted(Path('in').iterdir()) * 8:
            content = np.fromfile(path, 'u1')
            content[random.integers(0, 200, 3)] = random.choice([0, 1, 127, 255], 3)
            content.tofile(f'damaged{path.suffix}')
            done = subprocess.run(f'real-data m.onnx damaged{path.suffix} --device null -o out.npz'.split(), capture_output=True)
            assert done.returncode in (0, 2), done.stderr
        ",
    );
}
