//! Converts chosen nodes of a float32 model to float16 or bfloat16, with Casts at the borders.

use std::collections::{HashMap, HashSet};

use accelrig_feeds::{DType, Result, Tensor, bf16, f16};

use super::rewrite::Rewrite;
use super::{Node, OnnxModel};

/// They have no float16 form, or one that depends on more than their operands' type. A running sum would stall.
const STAY_FLOAT32: &str = "Bernoulli BitCast CastLike Celu ConcatFromSequence Constant ConstantOfShape CumSum EyeLike \
    Multinomial NonMaxSuppression Optional OptionalGetElement OptionalHasElement RandomNormalLike RandomUniformLike \
    Range SequenceAt SequenceConstruct SequenceInsert SplitToSequence TfIdfVectorizer";
/// Operators that got float16 later than float32, by the opset that brought it.
const LATE_FLOAT16: [(i64, &str); 1] = [(20, "IsInf")];
/// Those that have bfloat16, likewise.
const BFLOAT16: [(i64, &str); 10] = [
    (
        13,
        "Abs Add ArgMax ArgMin Cast Ceil Clip Concat DepthToSpace Div Equal Erf Exp Expand Flatten Floor Gather \
        GatherElements GatherND Gemm Greater Hardmax Identity IsNaN LRN Less Log LogSoftmax MatMul Max Mean \
        MeanVarianceNormalization Min Mod Mul Neg NonZero Pad Reciprocal ReduceL1 ReduceL2 ReduceLogSum \
        ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize \
        ScatterElements ScatterND Shape Sigmoid Sign Size Slice Softmax SpaceToDepth Split Sqrt Squeeze Sub Sum Tanh \
        Tile Transpose Unsqueeze",
    ),
    (14, "BatchNormalization Trilu"),
    (15, "Pow"),
    (16, "GreaterOrEqual LeakyRelu LessOrEqual PRelu Where"),
    (17, "DFT LayerNormalization STFT"),
    (18, "CenterCropPad Col2Im GroupNormalization"),
    (20, "AffineGrid Gelu IsInf"),
    (
        22,
        "Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cos Cosh DeformConv Det Dropout Elu GRU \
        GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid HardSwish InstanceNormalization LSTM \
        LpNormalization LpPool MaxPool MaxRoiPool MaxUnpool Mish RNN RoiAlign Round Selu Sin Sinh Softplus Softsign \
        Tan ThresholdedRelu",
    ),
    (23, "Attention RMSNormalization RotaryEmbedding"),
    (24, "Swish TensorScatter TopK"),
];

impl Node {
    /// Whether the standard has this operator in `dtype` wherever it has float32.
    pub fn converts_to(&self, dtype: DType, opset: i64) -> bool {
        let is_among = |list: &str| list.split_whitespace().any(|op| op == self.op());
        let since = |lists: &[(i64, &str)]| lists.iter().find(|it| is_among(it.1)).map(|it| it.0);
        // Its mean and deviation are float32 whatever it computes in.
        let gives_statistics = self.op() == "LayerNormalization" && self.outputs().len() > 1;
        let first = if dtype == DType::BF16 { since(&BFLOAT16) } else { since(&LATE_FLOAT16).or(Some(1)) };
        first.is_some_and(|first| opset >= first)
            && self.domain().is_empty()
            && !(is_among(STAY_FLOAT32) || gives_statistics || self.is_quantised() || self.has_bodies())
    }

    pub fn has_bodies(&self) -> bool {
        self.proto.bodies().next().is_some()
    }

    /// The operands that take the type in which the node computes. The others of a Resize are its scales.
    pub fn typed_operands(&self) -> &[String] {
        let count = if matches!(self.op(), "Resize" | "Upsample") { 1 } else { usize::MAX };
        &self.inputs()[..count.min(self.inputs().len())]
    }
}

pub struct Retyping<'a> {
    /// The tensors that are float32, weights included.
    pub floats: &'a dyn Fn(&str) -> bool,
    /// The positions of the nodes to convert.
    pub nodes: &'a HashSet<usize>,
    pub dtype: DType,
    /// Leave the nodes in float32, and round their operands and results as `dtype` would.
    pub is_emulated: bool,
}

impl OnnxModel {
    /// The inputs and outputs keep their types, and every tensor its name.
    pub fn retyped(&self, plan: &Retyping) -> Result<Self> {
        let mut pinned = HashSet::from_iter(self.output_names());
        for (position, node) in self.nodes().iter().enumerate() {
            let is_converted = plan.nodes.contains(&position);
            let own = if is_converted { &node.inputs()[node.typed_operands().len()..] } else { node.reads() };
            let is_pinned = |name: &&String| node.has_bodies() || self.is_weight(name);
            pinned.extend(own.iter().filter(is_pinned).map(String::as_str));
        }
        let mut retyper = Retyper { model: self, plan, out: self.rewrite(), pinned, forms: HashMap::new() };
        retyper.out.forget_types();
        for (position, node) in self.nodes().iter().enumerate() {
            retyper.add(node, plan.nodes.contains(&position))?;
        }
        retyper.out.finish()
    }

    /// The name under which a converted node reads or writes a tensor whose own name stays float32.
    pub fn retyped_name(&self, name: &str, dtype: DType) -> String {
        self.unused_name(format!("{name}/{dtype}"))
    }
}

struct Retyper<'a> {
    model: &'a OnnxModel,
    plan: &'a Retyping<'a>,
    out: Rewrite<'a>,
    /// Tensors that must be float32 under their own names.
    pinned: HashSet<&'a str>,
    /// A tensor's name in float32 (`false`) and in the other type, once it exists so.
    forms: HashMap<(&'a str, bool), String>,
}

impl<'a> Retyper<'a> {
    fn add(&mut self, node: &'a Node, is_converted: bool) -> Result<()> {
        let (model, Retyping { floats, dtype, is_emulated, .. }) = (self.model, self.plan);
        if node.outputs().iter().any(|name| model.is_weight(name)) {
            return Ok(());
        }
        let mut operands = Vec::new();
        for (slot, name) in node.inputs().iter().enumerate().filter(|(_, name)| floats(name)) {
            let is_converted = match node.op() {
                // These take any type, so they take the one that there is.
                "Shape" | "Size" | "Cast" if !is_converted => {
                    model.producer(name).is_some_and(|it| self.plan.nodes.contains(&it))
                }
                _ => is_converted && slot < node.typed_operands().len(),
            };
            operands.push((slot, self.form(name, is_converted)?));
        }
        let result = |name: &str| match self.pinned.contains(name) {
            true => model.retyped_name(name, *dtype),
            false => name.to_owned(),
        };
        let unrounded = |name: &str| model.unused_name(format!("{name}/unrounded"));
        let written = |name: &str| match is_converted && floats(name) {
            true if *is_emulated => unrounded(name),
            true => result(name),
            false => name.to_owned(),
        };
        self.out.copy(node, &str::to_owned, &written);
        operands.iter().for_each(|(slot, name)| self.out.set_input(*slot, name));
        if is_converted && !is_emulated && node.cast_type() == Some(DType::F32) {
            self.out.set_int("to", dtype.onnx_code().into());
        }
        let results = node.outputs().iter().filter(|name| is_converted && floats(name));
        for (name, result) in Vec::from_iter(results.map(|name| (name, result(name)))) {
            if *is_emulated {
                self.convert(&unrounded(name), &result);
            }
            if result != *name {
                self.cast(&result, name, DType::F32);
                self.forms.insert((name, false), name.clone());
            }
            self.forms.insert((name, true), result);
        }
        Ok(())
    }

    fn form(&mut self, name: &'a str, is_converted: bool) -> Result<String> {
        if let Some(form) = self.forms.get(&(name, is_converted)) {
            return Ok(form.clone());
        }
        let (model, dtype) = (self.model, self.plan.dtype);
        let mut form = model.retyped_name(name, if is_converted { dtype } else { DType::F32 });
        if !is_converted {
            let Some(converted) = self.forms.get(&(name, true)).cloned() else { return Ok(name.into()) };
            self.cast(&converted, &form, DType::F32);
        } else if let Some(values) = model.weight(name)? {
            form = if self.pinned.contains(name) { form } else { name.into() };
            let values = converted_weight(&values, dtype)?;
            self.out.weight(&form, &if self.plan.is_emulated { values.cast(DType::F32)? } else { values });
        } else {
            self.convert(name, &form);
        }
        if is_converted {
            // It was made in float32, so a node that stays there must not get it back rounded.
            self.forms.insert((name, false), name.into());
        }
        self.forms.insert((name, is_converted), form.clone());
        Ok(form)
    }

    fn convert(&mut self, from: &str, to: &str) {
        if self.plan.is_emulated {
            let rounded = self.model.unused_name(format!("{to}/rounded"));
            self.cast(from, &rounded, self.plan.dtype);
            self.cast(&rounded, to, DType::F32);
        } else {
            self.cast(from, to, self.plan.dtype);
        }
    }

    fn cast(&mut self, from: &str, to: &str, dtype: DType) {
        self.out.add("Cast", &[from], to).set_int("to", dtype.onnx_code().into());
    }
}

/// What is too large becomes the largest number of the type. An epsilon that would become 0 becomes the smallest, so
/// that it still guards its division.
fn converted_weight(values: &Tensor, dtype: DType) -> Result<Tensor> {
    let (smallest, largest) = match dtype {
        DType::F16 => (f16::MIN_POSITIVE_SUBNORMAL.to_f64(), f16::MAX.to_f64()),
        _ => (0.0, bf16::MAX.to_f64()),
    };
    let smallest = if values.len() == 1 { smallest } else { 0.0 };
    let limited = |it: f64| if it.is_normal() { it.abs().clamp(smallest, largest).copysign(it) } else { it };
    let plain = if values.len() == 1 { None } else { values.cast(dtype).ok() };
    plain.map_or_else(|| Tensor::from_f64(dtype, values.shape(), values.values_f64().map(limited)), Ok)
}
