//! Which of a feed's requests `--verify` uses. A feed is often sorted, by class or by length, so its start is not enough.

/// Multiples of this leave fractions that are spread evenly, however many are taken.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

fn fraction(number: u64) -> f64 {
    (number as f64 * GOLDEN_RATIO).fract()
}

/// `wanted` of `count` requests, in rising order: the first, the last, and one from each equal part between.
/// The place within a part varies, so that the draw does not keep step with a feed that repeats.
pub fn across(count: u64, wanted: u64) -> Vec<u64> {
    let start = |part: u64| (u128::from(part) * u128::from(count) / u128::from(wanted)) as u64;
    let draw = |part: u64| match part {
        1.. if part + 1 == wanted => count - 1,
        _ => start(part) + (fraction(part) * (start(part + 1) - start(part)) as f64) as u64,
    };
    (0..wanted).map(draw).collect()
}

/// Reorders `items` so that the first few come from all over, for a run that may end before it has used them all.
pub fn interleave<T>(items: Vec<T>) -> Vec<T> {
    let mut numbered = Vec::from_iter(items.into_iter().enumerate());
    numbered.sort_by_key(|(number, _)| number.reverse_bits());
    numbered.into_iter().map(|(_, item)| item).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draw_is_distinct_and_reaches_both_ends() {
        assert_eq!((across(3, 3), across(9, 1), across(9, 2)), (vec![0, 1, 2], vec![0], vec![0, 8]));
        for count in [64, 65, 128, 2000, u64::MAX] {
            let drawn = across(count, 64);
            assert!(drawn.len() == 64 && drawn[0] == 0 && drawn[63] == count - 1);
            assert!(drawn.windows(2).all(|pair| pair[0] < pair[1] && pair[1] - pair[0] <= count / 32 + 1));
        }
        let places: std::collections::HashSet<_> =
            across(640, 64).iter().map(|request| request % 10).collect();
        assert_eq!(places.len(), 10);
    }

    #[test]
    fn the_first_few_come_from_all_over() {
        assert_eq!(interleave(Vec::from_iter(0..64))[..4], [0, 32, 16, 48]);
    }
}
