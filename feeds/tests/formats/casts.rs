use accelrig_feeds::{DType, Element, Result, Tensor, f16};
use accelrig_testkit::assert_refused;

use crate::support::{Folder, ramp, single};

fn cast<T: Element>(values: &[T], to: DType) -> Result<Tensor> {
    Tensor::from_slice(&[values.len()], values).unwrap().cast(to)
}

#[test]
fn small_values_survive_every_pair_of_types() {
    let mut out = Tensor::empty(DType::Bool);
    for &from in DType::ALL {
        for &to in DType::ALL.iter().filter(|&&to| to != DType::Bool || from == DType::Bool) {
            ramp(from).cast_into(to, &mut out).unwrap();
            assert_eq!((out.dtype(), out.shape()), (to, &[2, 3, 4][..]));
            assert!(out.values_f64().eq(ramp(from).values_f64()), "{from} to {to}");
        }
    }
}

#[test]
fn wide_integers_stay_exact() {
    assert_eq!(cast(&[i64::MAX - 2], DType::U64).unwrap().as_slice(), Some(&[(1_u64 << 63) - 3][..]));
    assert_eq!(cast(&[i64::MIN as f64], DType::I64).unwrap().as_slice(), Some(&[i64::MIN][..]));
}

#[test]
fn changes_of_value_are_refused() {
    assert_refused(cast(&[1_i64, 1 << 31], DType::I32), "2147483648 at index 1 cannot become int32");
    assert_refused(cast(&[-1_i8], DType::U64), "does not fit");
    assert_refused(cast(&[2_f64.powi(63)], DType::I64), "does not fit");
    assert_refused(cast(&[2_f64.powi(64)], DType::U64), "does not fit");
    assert_refused(cast(&[0.5_f32], DType::I64), "fraction");
    assert_refused(cast(&[f32::NAN], DType::U8), "not finite");
    assert_refused(cast(&[2_u8], DType::Bool), "only 0 and 1");
    assert_refused(cast(&[65520_i32], DType::F16), "does not fit");
    assert_refused(cast(&[1e300], DType::BF16), "1e300");
    assert_eq!(cast(&[f64::INFINITY], DType::F16).unwrap().as_slice(), Some(&[f16::INFINITY][..]));
}

#[test]
fn from_f64_counts_its_values() {
    assert_refused(Tensor::from_f64(DType::F32, &[3], [1.0, 2.0]), "2 values");
    assert_refused(Tensor::from_f64(DType::F32, &[1], [1.0, 2.0]), "more than 1");
    assert_eq!(Tensor::from_f64(DType::U8, &[2], std::iter::repeat(7.0)).unwrap().bytes(), [7, 7]);
}

#[test]
fn near_ties_round_as_in_numpy() {
    let folder = Folder::new();
    folder.python(
        "
steps = np.arange(0x7bff, dtype='u2').view('f2').astype('f8')
ties = (steps[1:] + steps[:-1]) / 2
wide = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, 1e9)])
np.save('wide', wide)
np.save('narrow', wide.astype('f2'))",
    );
    let read = |name| single(&folder.path(name)).read().unwrap();
    assert_eq!(read("wide.npy").cast(DType::F16).unwrap(), read("narrow.npy"));
}
