use std::path::Path;

use accelrig_feeds::npu::Layout::{self, *};
use accelrig_feeds::npu::undo_layout;
use accelrig_feeds::{DType, FeedFile, Tensor};
use accelrig_testkit::{ascend_sample, assert_refused, python, runner};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

pub fn npy(path: &Path) -> Tensor {
    let FeedFile::Single(entry) = FeedFile::open(path).unwrap() else { panic!("{path:?}") };
    entry.parts[0].read().unwrap()
}

#[test]
#[ignore = "needs ../shared"]
fn real_weights_come_back_bit_for_bit() {
    let folder = ascend_sample("layouts");
    for (name, layout, original_layout, first, sum) in [
        ("fz_3x3x1x32", FractalZ, Hwcn, -0.0474853515625, -29.329228),
        ("fz_3x3x32x32", FractalZ, Hwcn, 0.2496337890625, -737.540792),
        ("nz_256x6", FractalNz, Nd, 0.33984375, 100.635901),
        ("nz_20x1568", FractalNz, Nd, 0.010223388671875, -71.216211),
    ] {
        let expected = npy(&folder.join(format!("{name}.origin.npy"))).cast(DType::F16).unwrap();
        let stored = npy(&folder.join(format!("{name}.device.npy")));
        let undone = undo_layout(&stored, layout, expected.shape(), original_layout).unwrap();
        assert_eq!(undone, expected, "{name}");
        assert_eq!(undone.values_f64().next(), Some(first));
        assert!((undone.values_f64().sum::<f64>() - sum).abs() < 1e-6);
    }
}

const NUMPY_CASES: &str = "
import numpy as np
rng, count = np.random.default_rng(1), 0
def blocks(x, axis, size):
    pad = [(0, -n % size if at == axis else 0) for at, n in enumerate(x.shape)]
    x = np.pad(x, pad, constant_values=99)
    return x.reshape(x.shape[:axis] + (-1, size) + x.shape[axis + 1:])
def case(layout, stored, original_layout, original):
    global count
    np.save(f'{count}.stored.npy', np.ascontiguousarray(stored))
    np.save(f'{count}.original.npy', np.ascontiguousarray(original))
    print(layout, original_layout, file=open('cases', 'a'))
    count += 1
for dtype, c0 in [('uint8', 32), ('uint16', 16), ('uint32', 8), ('uint64', 16)]:
    for n, c, h, w in [(2, 41, 17, 19), (17, 32, 3, 3), (1, 3, 5, 7), (33, 70, 1, 1), (1, 1, 1, 1), (1, 16, 1, 9)]:
        v = rng.integers(0, np.iinfo(dtype).max, (n, c, 3, h, w), dtype)
        x = v[:, :, 0]
        five = blocks(x, 1, c0).transpose(0, 1, 3, 4, 2)
        z = blocks(blocks(x, 1, c0), 0, 16).transpose(2, 4, 5, 0, 1, 3)
        z = z.reshape((-1,) + z.shape[3:])
        six = blocks(v, 1, c0).transpose(0, 3, 1, 4, 5, 2)
        case('NC1HWC0', five, 'NCHW', x)
        case('NC1HWC0', five, 'NHWC', x.transpose(0, 2, 3, 1))
        case('NC1HWC0', five[:, :, :1], 'NCHW', x[:, :, 0])
        case('NDC1HWC0', six, 'NCDHW', v)
        case('NDC1HWC0', six, 'NDHWC', v.transpose(0, 2, 3, 4, 1))
        case('NHWC', x.transpose(0, 2, 3, 1), 'NCHW', x)
        case('NHWC', x.transpose(0, 2, 3, 1), 'NHWC', x.transpose(0, 2, 3, 1))
        case('HWCN', x.transpose(2, 3, 1, 0), 'NCHW', x)
        case('FRACTAL_Z', z, 'NCHW', x)
        case('FRACTAL_Z', z, 'HWCN', x.transpose(2, 3, 1, 0))
        m = x.transpose(2, 3, 0, 1)
        case('FRACTAL_NZ', blocks(blocks(m, 3, c0), 2, 16).transpose(0, 1, 4, 2, 3, 5), 'ND', m)
";

#[test]
fn every_layout_and_element_size_agrees_with_numpy() {
    let folder = tempfile::tempdir().unwrap();
    python::run(folder.path(), NUMPY_CASES);
    let cases = std::fs::read_to_string(folder.path().join("cases")).unwrap();
    assert_eq!(cases.lines().count(), 4 * 6 * 11);
    for (at, case) in cases.lines().enumerate() {
        let layouts: Vec<_> = case.split(' ').map(|name| Layout::from_name(name).unwrap()).collect();
        let [stored, original] =
            ["stored", "original"].map(|it| npy(&folder.path().join(format!("{at}.{it}.npy"))));
        let undone = undo_layout(&stored, layouts[0], original.shape(), layouts[1]).unwrap();
        assert_eq!(undone, original, "{case} from {:?}", stored.shape());
    }
}

#[test]
fn what_cannot_be_undone_is_refused() {
    let stored = Tensor::zeros(DType::F16, &[9, 2, 16, 16]).unwrap();
    let undo = |layout, shape: &[usize]| undo_layout(&stored, layout, shape, Nchw);
    assert!(undo(FractalZ, &[32, 16, 3, 3]).is_ok());
    assert_refused(undo(FractalZ, &[32, 17, 3, 3]), "FRACTAL_Z [9, 2, 16, 16] cannot be the NCHW");
    assert_refused(undo(FractalZ, &[16, 16, 3, 3]), "cannot be");
    assert_refused(undo(Nhwc, &[9, 2, 16, 16]), "cannot be");
    assert_refused(undo(Nd, &[usize::MAX, 2]), "cannot be");
    assert_refused(undo(Layout::from_code(4 | 32 << 8), &[32, 1, 3, 3]), "grouped");
    assert_refused(undo(Layout::from_name("FRACTAL_Z:32").unwrap(), &[32, 1, 3, 3]), "grouped");
    assert_refused(undo(Layout::from_code(13), &[32, 1, 3, 3]), "FRACTAL_Z_C04");
    assert_refused(undo(Layout::from_code(77), &[32, 1, 3, 3]), "format 77");
}

#[test]
fn no_pair_of_shapes_panics_or_grows_a_tensor() {
    let layouts = || select(&[Nd, Nchw, Nhwc, Hwcn, Ndhwc, Nc1hwc0, Ndc1hwc0, FractalZ, FractalNz][..]);
    let original = vec(select(&[0, 1, 1, 1, 2, 2, 3, 1 << 31, usize::MAX][..]), 0..6);
    let cases = (vec(select(&[0, 1, 1, 1, 2, 2, 3][..]), 0..7), layouts(), original, layouts());
    let property = |(shape, layout, original, original_layout): (Vec<usize>, _, Vec<usize>, _)| {
        let mut stored = Tensor::zeros(DType::U16, &shape).unwrap();
        stored.bytes_mut().fill(1);
        if let Ok(undone) = undo_layout(&stored, layout, &original, original_layout) {
            prop_assert!(undone.len() <= stored.len() && undone.bytes().iter().all(|&byte| byte == 1));
        }
        Ok(())
    };
    runner(20_000).run(&cases, property).unwrap();
}
