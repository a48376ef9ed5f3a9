//! What the double's atc tells its library, and the .om file that carries it.

use accelrig_feeds::DType;
use serde::{Deserialize, Serialize};

use crate::layout::Layout;

pub const GEAR_INPUT: &str = "ascend_mbatch_shape_data";

/// The partitions. The graph is as a real one; the others hold the ONNX model, the plan and the JSON listing.
pub const WEIGHTS: usize = 1;
pub const TASKS: usize = 2;
pub const KERNELS: usize = 3;
const PARTITIONS: usize = 4;
const HEADER_BYTES: usize = 256;
const TABLE_BYTES: usize = 8 + 24 * PARTITIONS;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    /// The first ones are the inputs.
    pub steps: Vec<Step>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub gear_kind: Option<GearKind>,
    pub gears: Vec<Gear>,
    /// For each input and axis, the least and the greatest size.
    pub ranges: Option<Vec<Vec<(i64, i64)>>>,
    /// What AIPP multiplies the first input's bytes by.
    pub aipp_scale: f32,
}

/// A step, and one of its outputs.
pub type Place = (usize, usize);

#[derive(Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    pub place: Place,
    pub bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum GearKind {
    Batch,
    ImageSize,
    Dims,
}

#[derive(Serialize, Deserialize)]
pub struct Gear {
    /// As the gear's setter takes it.
    pub key: Vec<i64>,
    pub inputs: Vec<Vec<i64>>,
    pub outputs: Vec<Vec<i64>>,
}

/// One operator of the offline model.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub kind: String,
    /// The ONNX nodes that it computes; none if atc inserted it.
    pub nodes: Vec<usize>,
    pub inputs: Vec<Place>,
    pub outputs: Vec<Value>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Value {
    /// In the ONNX model.
    pub tensor: String,
    pub onnx_type: i32,
    pub dims: Vec<i64>,
    /// Whether this float32 tensor is kept as float16.
    pub is_halved: bool,
    pub layout: Layout,
    /// The ONNX node and output that it stands for, where the step's own name does not tell.
    pub origin: Option<(String, usize)>,
}

impl Value {
    pub fn dtype(&self) -> DType {
        DType::from_onnx_code(self.onnx_type).unwrap()
    }

    pub fn stored_dtype(&self) -> DType {
        if self.is_halved { DType::F16 } else { self.dtype() }
    }
}

impl Plan {
    pub fn value(&self, (step, output): Place) -> &Value {
        &self.steps[step].outputs[output]
    }

    pub fn pack(&self, partitions: [&[u8]; PARTITIONS]) -> Vec<u8> {
        let (mut table, mut offset) = (vec![PARTITIONS as u64], 0);
        for (kind, partition) in partitions.iter().enumerate() {
            table.extend([kind as u64, offset, partition.len() as u64]);
            offset += partition.len() as u64;
        }
        let mut file = vec![0; HEADER_BYTES];
        let mut put = |at: usize, bytes: &[u8]| file[at..][..bytes.len()].copy_from_slice(bytes);
        put(0, b"IMOD");
        put(4, &(HEADER_BYTES as u32).to_le_bytes());
        put(8, &0x2000_0000_u32.to_le_bytes());
        put(84, &self.name.as_bytes()[..self.name.len().min(31)]);
        put(156, &1_u32.to_le_bytes());
        put(184, &(TABLE_BYTES as u64 + offset).to_le_bytes());
        put(193, &[self.ranges.is_some().into()]);
        file.extend(table.into_iter().flat_map(u64::to_le_bytes));
        file.extend(partitions.concat());
        file
    }
}

/// `None` unless the file is a whole .om of the double's.
pub fn partition(file: &[u8], kind: usize) -> Option<&[u8]> {
    let number = |at: usize| Some(u64::from_le_bytes(*file.get(at..)?.first_chunk()?) as usize);
    if !file.starts_with(b"IMOD") || number(184)? != file.len() - HEADER_BYTES.min(file.len()) {
        return None;
    }
    let entry = HEADER_BYTES + 8 + 24 * kind;
    file.get(HEADER_BYTES + TABLE_BYTES..)?.get(number(entry + 8)?..)?.get(..number(entry + 16)?)
}
