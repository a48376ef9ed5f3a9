//! A distribution in JSON: HdrHistogram's compressed V2 encoding in base64, with the exact sum and extremes.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::serialization::{
    Deserializer as Decoder, Serializer as _, V2DeflateSerializer, V2Serializer,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::Distribution;

/// More than a histogram of our layout takes with every step at its largest count.
const MOST_BYTES: u64 = 1 << 20;
const HEADER_BYTES: usize = 40;
/// Months at a million requests a second, and few enough that the sum over all ranks cannot overflow.
const MOST_COUNTED: u64 = 1 << 43;

#[derive(Serialize, Deserialize)]
struct Encoded {
    hdr: String,
    sum: u64,
    min: u64,
    max: u64,
}

impl Serialize for Distribution {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        V2DeflateSerializer::new().serialize(&self.histogram, &mut bytes).map_err(ser::Error::custom)?;
        Encoded { hdr: BASE64_STANDARD.encode(bytes), sum: self.sum, min: self.min, max: self.max }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Distribution {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        decode(&Encoded::deserialize(deserializer)?)
            .ok_or_else(|| de::Error::custom("a histogram is damaged"))
    }
}

/// Inflates by hand, because the decoder sizes its buffers from a header that it does not check.
fn decode(encoded: &Encoded) -> Option<Distribution> {
    let (compressed, mut bytes) = (BASE64_STANDARD.decode(&encoded.hdr).ok()?, Vec::new());
    flate2::read::ZlibDecoder::new(compressed.get(8..)?).take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
    let mut ours = Vec::new();
    V2Serializer::new().serialize(&Distribution::default().histogram, &mut ours).ok()?;
    ours[4..8].copy_from_slice(&(bytes.len().checked_sub(HEADER_BYTES)? as u32).to_be_bytes());
    if bytes[..HEADER_BYTES] != ours[..HEADER_BYTES] || encoded.min > encoded.max {
        return None;
    }
    check_counts(&bytes[HEADER_BYTES..])?;
    let histogram = Decoder::new().deserialize(&mut &bytes[..]).ok()?;
    Some(Distribution { histogram, sum: encoded.sum, min: encoded.min, max: encoded.max })
}

/// The decoder's sums overflow on huge numbers. Each is a zigzag varint: a count, or else a run of zeros.
fn check_counts(varints: &[u8]) -> Option<()> {
    let mut total = 0;
    for varint in varints.split_inclusive(|byte| *byte < 0x80) {
        if varint.len() > 8 {
            return None;
        }
        total += varint.iter().rev().fold(0, |high, byte| high << 7 | u64::from(byte & 0x7f)) / 2;
        if total > MOST_COUNTED {
            return None;
        }
    }
    Some(())
}
