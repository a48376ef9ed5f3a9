//! The latencies of a stretch of consecutive requests.

/// Values in nanoseconds, each with its count. A run keeps dozens of blocks of thousands of values, so each
/// value is a varint of its step from the one before: two or three bytes a pair, where they rise.
use prost::encoding::{decode_varint, encode_varint};

#[derive(Clone, Debug)]
pub struct Block(Box<[u8]>);

impl Block {
    pub fn counts(&self) -> impl Iterator<Item = (u64, u64)> {
        let (mut rest, mut value) = (&self.0[..], 0_u64);
        std::iter::from_fn(move || {
            value = value.wrapping_add((!rest.is_empty()).then(|| decode_varint(&mut rest).ok())??);
            Some((value, decode_varint(&mut rest).ok()?))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<(u64, u64)> for Block {
    fn from_iter<I: IntoIterator<Item = (u64, u64)>>(counts: I) -> Self {
        let (mut bytes, mut last) = (Vec::new(), 0);
        for (value, count) in counts {
            encode_varint(value.wrapping_sub(last), &mut bytes);
            encode_varint(count, &mut bytes);
            last = value;
        }
        Self(bytes.into())
    }
}

/// Each value once, in rising order. Blocks mostly repeat each other's values, so they are not all copied at once.
pub fn joined(blocks: &[Block]) -> Vec<(u64, u64)> {
    let (mut all, mut merged_len) = (Vec::new(), 0);
    for (index, block) in blocks.iter().enumerate() {
        all.extend(block.counts());
        if all.len() >= 2 * merged_len || index + 1 == blocks.len() {
            all.sort_unstable();
            all.dedup_by(|later, kept| {
                kept.1 += if later.0 == kept.0 { later.1 } else { 0 };
                later.0 == kept.0
            });
            merged_len = all.len();
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_holds_any_counts_in_any_order() {
        let counts = [(0, 0), (u64::MAX, 1), (7, u64::MAX), (7, 300)];
        assert_eq!(Vec::from_iter(Block::from_iter(counts).counts()), counts);
    }

    #[test]
    fn neighbouring_values_take_few_bytes() {
        assert!(Block::from_iter((0..1000).map(|step| (100_000 + 64 * step, 50))).0.len() < 2100);
    }
}
