//! Where a quantised model holds the tensors of its float original.

use std::collections::HashMap;

use accelrig_feeds::DType;
use accelrig_graph::{Node, OnnxModel};
use indexmap::IndexMap;

use crate::compare::Folding;
use crate::fix::regions::Grid;
use crate::fix::survey::Survey;

/// One tensor of the reference, in the target. It has a `float` form, an `integer` one, or both.
pub struct Anchor {
    /// Before any quantiser.
    pub float: Option<String>,
    pub integer: Option<Integer>,
    /// What DequantizeLinear nodes make of the integers.
    pub dequantised: Vec<String>,
    /// Whether an integer kernel computes it. Reading `float` would then undo that kernel.
    pub is_of_unit: bool,
}

pub struct Integer {
    pub name: String,
    /// The names of its scale and zero point. The latter may be empty.
    pub parameters: [String; 2],
    pub grid: Grid,
}

pub struct Target<'a> {
    pub model: &'a OnnxModel,
    readers: HashMap<&'a str, Vec<&'a Node>>,
}

impl<'a> Target<'a> {
    pub fn new(model: &'a OnnxModel) -> Self {
        let mut readers = HashMap::<_, Vec<_>>::new();
        for node in model.nodes() {
            node.reads().iter().for_each(|name| readers.entry(name.as_str()).or_default().push(node));
        }
        Self { model, readers }
    }

    pub fn readers(&self, name: &str) -> &[&'a Node] {
        self.readers.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn producer(&self, name: &str) -> Option<&'a Node> {
        self.model.producer(name).map(|it| &self.model.nodes()[it])
    }

    /// The DequantizeLinear that gives `name`.
    pub fn dequantiser(&self, name: &str) -> Option<&'a Node> {
        self.producer(name).filter(|node| node.op() == "DequantizeLinear")
    }

    /// An operator between a DequantizeLinear and a QuantizeLinear, which runtimes run as one integer kernel.
    fn is_unit(&self, node: &Node) -> bool {
        let quantises = |name: &String| {
            let readers = self.readers(name).iter().filter(|it| it.op() != "Shape");
            readers.map(|it| it.op() == "QuantizeLinear").reduce(|a, b| a && b).unwrap_or(false)
        };
        node.outputs().iter().any(quantises) && node.inputs().iter().any(|it| self.dequantiser(it).is_some())
    }

    /// Whether reading floats in place of dequantised integers would change the kernel that runs the node.
    pub fn takes_integers(&self, node: &Node) -> bool {
        let is_weight =
            |name: &String| self.dequantiser(name).is_some_and(|it| self.model.is_weight(&it.inputs()[0]));
        self.is_unit(node) || node.inputs().iter().any(is_weight)
    }

    /// Every quantised operator has an operand's scale and zero point in the two slots after it.
    fn integer(&self, name: &str) -> Option<Integer> {
        let of_reader = |reader: &&Node| {
            if !reader.is_quantised() {
                // It only moves the integers, as a MaxPool does.
                return Some(Integer { name: name.into(), ..self.integer(reader.outputs().first()?)? });
            }
            let after = &reader.inputs()[reader.inputs().iter().position(|it| it == name)? + 1..];
            let parameters = [after.first()?.clone(), after.get(1).cloned().unwrap_or_default()];
            let scalar = |name: &str| self.model.weight(name).ok()?.filter(|it| it.len() == 1);
            let scale = scalar(&parameters[0]).filter(|it| it.dtype() == DType::F32)?;
            let (zero_point, dtype) = match scalar(&parameters[1]) {
                Some(zero) => (zero.values_f64().next()?, zero.dtype()),
                None if parameters[1].is_empty() => (0.0, DType::U8),
                None => return None,
            };
            let grid = Grid { scale: scale.values_f64().next()?, zero_point, dtype };
            Grid::levels(dtype).map(|_| Integer { name: name.into(), parameters, grid })
        };
        self.producer(name)?;
        self.readers(name).iter().filter(|it| it.op() != "Shape").find_map(of_reader)
    }

    fn anchor(&self, name: &str) -> Option<Anchor> {
        let is_quantiser = |node: &&Node| node.op() == "QuantizeLinear";
        let after = match self.model.defines(name) {
            true => self.dequantiser(name).and_then(|node| self.integer(&node.inputs()[0])),
            false => Some(self.integer(&integer_name(name))?),
        };
        let (float, integer) = match after {
            Some(integer) => {
                let quantiser = self.producer(&integer.name).filter(is_quantiser);
                (
                    quantiser.map(|it| it.inputs()[0].clone()).filter(|it| !self.model.is_weight(it)),
                    Some(integer),
                )
            }
            None if self.model.is_weight(name) => return None,
            None => {
                let quantiser = self.readers(name).iter().copied().find(is_quantiser);
                (Some(name.to_owned()), quantiser.and_then(|it| self.integer(&it.outputs()[0])))
            }
        };
        let readers = integer.iter().flat_map(|it| self.readers(&it.name));
        let dequantised =
            readers.filter(|it| it.op() == "DequantizeLinear").map(|it| it.outputs()[0].clone());
        let follows_unit = |name: &String| self.producer(name).is_some_and(|it| self.is_unit(it));
        let is_of_unit = integer.is_some() && float.as_ref().is_none_or(follows_unit);
        Some(Anchor { float, dequantised: dequantised.collect(), integer, is_of_unit })
    }

    /// Whether an operator of type `op` reads `name`, in floats or in integers.
    fn is_read_by(&self, name: &str, op: &str) -> bool {
        self.readers(name).iter().any(|reader| match reader.op() {
            "QuantizeLinear" | "DequantizeLinear" | "DynamicQuantizeLinear" => {
                self.is_read_by(&reader.outputs()[0], op)
            }
            own => [op.into(), format!("QLinear{op}"), format!("Q{op}"), format!("{op}Integer")]
                .contains(&own.into()),
        })
    }

    /// By the reference's names, in its order.
    pub fn anchors(&self, reference: &OnnxModel, survey: &Survey) -> IndexMap<String, Anchor> {
        let (folding, original) = (Folding::new(reference, None), Target::new(reference));
        let has = |name: &str| self.model.defines(name) || self.model.defines(&integer_name(name));
        let mut anchors = IndexMap::new();
        anchors.extend(
            reference.input_names().into_iter().filter_map(|it| Some((it.to_owned(), self.anchor(it)?))),
        );
        for node in reference.nodes() {
            let folded = folding.candidates(node, &has).pop();
            for name in node.outputs().iter().filter(|name| !reference.is_weight(name)) {
                let Some(anchor) = self.anchor(name) else { continue };
                // A node that took in those after it may keep its own result's name. Only the readers tell.
                let held = anchor.float.as_ref().or(anchor.integer.as_ref().map(|it| &it.name));
                let is_read = |reader: &&Node| held.is_some_and(|it| self.is_read_by(it, reader.op()));
                if folded.is_none_or(|it| original.readers(it).iter().any(is_read)) {
                    anchors.insert(folded.unwrap_or(name).clone(), anchor);
                }
            }
        }
        let outputs = reference.output_names();
        anchors.retain(|name, _| survey.is_float32(name) || outputs.contains(&name.as_str()));
        anchors
    }
}

/// What ONNX Runtime's quantiser calls the result of an integer operator.
fn integer_name(name: &str) -> String {
    format!("{name}_quantized")
}
