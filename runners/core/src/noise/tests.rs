use accelrig_feeds::Tensor;
use accelrig_ffi::Precision::{BF16, F16, F32};

use super::policies::*;
use super::score::Noise;
use super::{Format, Grid, round};

fn floats(values: &[f32]) -> Tensor {
    Tensor::from_slice(&[values.len()], values).unwrap()
}

/// Spread over [-1, 1], with no pattern.
fn wave(count: usize) -> impl Iterator<Item = f64> {
    (0..count).map(|at| (at as f64 * at as f64 * 0.37).sin())
}

#[test]
fn a_step_is_the_distance_to_the_next_value() {
    assert_eq!(
        Format::Float(F16).steps(&[1.0, -1.99, 2048.0, 0.0], &[4]),
        [1.0 / 1024.0, 1.0 / 1024.0, 2.0, 1.24e-4]
    );
    assert_eq!(Format::Float(BF16).steps(&[3.0], &[1]), [1.0 / 64.0]);
    assert_eq!(Format::Range(10.0).steps(&[2.0, 5.0, -3e38], &[3]), [0.5; 3]);
    let blocks = |in_columns| {
        Format::Blocks { steps: 2.0, size: 2, in_columns }.steps(&[1.0, 2.0, -3.0, 4.0], &[2, 2])
    };
    assert_eq!((blocks(true), blocks(false)), (vec![3.0, 4.0, 3.0, 4.0], vec![2.0, 2.0, 4.0, 4.0]));
}

#[test]
fn a_grid_is_told_from_floats() {
    let format = |change: &dyn Fn(f64) -> f64| {
        Format::of_values(&floats(&Vec::from_iter(wave(3000).map(|it| change(it) as f32))))
    };
    for step in [0.0123, 1.0 / 64.0, 0.000_123] {
        let Some(Format::Step(found)) = format(&|it| ((it / step).round() + 7.0) * step) else {
            panic!("{step}")
        };
        assert!((found / step - 1.0).abs() < 0.01);
    }
    for precision in [F32, F16, BF16] {
        assert_eq!(format(&|it| round(it, precision)), None, "{precision}");
    }
}

#[test]
fn each_statistic_finds_its_fault_and_a_noisy_row_excuses_only_itself() {
    let mut noise = Noise::new(wave(4096).map(|it| 100.0 * it).collect(), &[64, 64]);
    noise.own = (0..4096).map(|at| if at < 64 { 1e12 } else { 1.0 }).collect();
    let healthy =
        Vec::from_iter(wave(4099).skip(3).zip(&noise.own).map(|(it, variance)| it * variance.sqrt()));
    let excess = |fault: &dyn Fn(usize) -> f64| {
        noise.score(&Vec::from_iter(healthy.iter().enumerate().map(|(at, it)| it + fault(at)))).excess
    };
    assert!(excess(&|_| 0.0) < 0.5);
    assert!(excess(&|at| if at % 2 == 0 { 3.0 } else { -3.0 }) > 1.0, "all elements");
    assert!(excess(&|at| if at == 999 { 12.0 } else { 0.0 }) > 1.0, "one element");
    assert!(excess(&|at| if at % 64 == 5 { 4.5 } else { 0.0 }) > 1.0, "one channel");
    assert!(excess(&|at| noise.expected[at] * 0.005) > 1.0, "a scale, at a third of the noise");
    assert!(excess(&|at| if at == 999 { f64::INFINITY } else { 0.0 }) > 1.0);
}

#[test]
fn settings_are_exact_and_data_is_not() {
    assert!(is_exact(&floats(&[2.0, 0.5]), BF16) && is_exact(&floats(&[1.0; 99]), BF16));
    assert!(
        !is_exact(&floats(&[0.1]), F32)
            && !is_exact(&floats(&[0.5; 99]), F32)
            && !is_exact(&floats(&[1001.0]), BF16)
    );
}

#[test]
fn only_a_mask_that_still_masks_is_left_out() {
    let (reference, actual) =
        (floats(&[-3e38, -3e38, -7e4, 1.0]), floats(&[-65536.0, -100.0, -65504.0, 1.0]));
    assert_eq!(
        without_masks(&reference, [&reference, &actual], F16).unwrap()[1],
        floats(&[0.0, -100.0, -65504.0, 1.0])
    );
    assert!(without_masks(&reference, [&reference, &actual], F32).is_none());
}

#[test]
fn a_converter_clamps_and_does_not_shrink() {
    for (wide, narrow) in [(1e-12, 1e-7), (6e4, 1e4), (1e6, 65504.0), (-3e38, -1e4)] {
        assert!(is_converted(wide, narrow, F16), "{wide}");
    }
    assert!(
        !is_converted(6e4, 1.2e4, F16) && !is_converted(1e-12, -1e-7, F16) && !is_converted(6e4, 1e4, BF16)
    );
}

#[test]
fn overflow_is_infinity_or_saturation() {
    let overflow = |actual| first_overflow(&floats(&[1.0, 9e5]), &floats(&[f32::INFINITY, actual]));
    assert_eq!(
        [f32::INFINITY, 65504.0, 131_008.0, 9e5, 3.0].map(overflow),
        [Some(1), Some(1), Some(1), None, None]
    );
}

#[test]
fn an_integer_kernel_moves_few_results_by_one_step() {
    let moved = |count, by: u8| {
        Tensor::from_slice(&[200], &Vec::from_iter((0..200).map(|at| 9 + by * u8::from(at < count)))).unwrap()
    };
    let is_right = |count, by, is_unit| is_requantised([&moved(0, 0), &moved(count, by)], 1.0, is_unit);
    assert!(is_right(2, 1, false) && is_right(50, 1, true));
    assert!(!is_right(3, 1, false) && !is_right(100, 1, true) && !is_right(1, 2, true));
    let is_on_grid = |value| is_requantised([&floats(&[0.5, 1.0]), &floats(&[value, 1.0])], 0.25, true);
    assert_eq!([0.75, 0.6, 1.0].map(is_on_grid), [true, false, false]);
}

#[test]
fn a_few_outliers_are_no_clipping() {
    let values = floats(&Vec::from_iter(wave(1000).map(|it| it as f32).chain([1.5, -3e38])));
    let grid = |end: f64| Grid { step: end / 127.0, lowest: -end, highest: end };
    assert!(
        clipping(&values, grid(1.0)).is_none()
            && clipping(&values, grid(0.5)).is_some_and(|(share, _)| share > 0.6)
    );
}

#[test]
fn draws_may_differ_and_their_distribution_may_not() {
    let draws = |skip, change: fn(f64) -> f64| {
        floats(&Vec::from_iter(wave(400 + skip).skip(skip).map(|it| change(it) as f32)))
    };
    let is_alike = |change| are_drawn_alike(&draws(0, |it| it), &draws(400, change));
    assert!(
        is_alike(|it| it)
            && !is_alike(|it| it + 1.0)
            && !is_alike(|it| it * 2.0)
            && !is_alike(|it| it.sqrt())
    );
}

#[test]
fn an_end_of_int64_may_become_that_of_int32() {
    let integers = |values: [i64; 3]| Tensor::from_slice(&[3], &values).unwrap();
    let (reference, actual) =
        (integers([i64::MIN + 16, i64::MAX, 1 << 40]), integers([i32::MIN.into(), -1, i32::MAX.into()]));
    assert_eq!(
        without_masks(&reference, [&reference, &actual], F32).unwrap()[1],
        integers([0, -1, i32::MAX.into()])
    );
}
