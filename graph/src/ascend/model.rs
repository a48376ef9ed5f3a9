//! A compiled model, read from an .om or from atc's JSON.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use accelrig_feeds::{Dim, Error, Result, Tensor, TensorSpec, text};
use prost::Message;

use super::attributes::Attributes;
use super::messages::{ModelDef, OpDef};
use super::om::{self, Container, Partition};
use super::operator::{Descriptor, Operator};
use crate::limits::MAX_MESSAGE_BYTES;

/// The input through which the runtime tells a model with gears which one to run.
const GEAR_INPUT: &str = "ascend_mbatch_shape_data";

#[derive(Clone, Debug)]
pub struct AscendModel {
    pub(super) path: PathBuf,
    name: String,
    soc_version: Option<String>,
    atc_version: Option<String>,
    has_gears: bool,
    inputs: Vec<TensorSpec>,
    outputs: Vec<TensorSpec>,
    /// The operator and slot behind each of `outputs`.
    pub(super) output_sources: Vec<(String, usize)>,
    operators: Vec<Operator>,
    container: Container,
}

impl AscendModel {
    /// By content, whatever the file's name.
    pub fn is_om(path: impl AsRef<Path>) -> bool {
        open_file(path.as_ref()).is_ok_and(|(file, _)| has_magic(&file))
    }

    /// Reads an .om, of which only the graph is loaded, or the JSON that `atc --mode=1` makes of one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::read(path).map_err(|error| error.context(path.display()))
    }

    fn read(path: &Path) -> Result<Self> {
        let (file, len) = open_file(path)?;
        if !has_magic(&file) {
            return Self::new(path, &read_json(file, len)?, len as usize, Container::default());
        }
        let (container, graph) = om::read(&file, len)?;
        let model = ModelDef::decode(&graph[..]).map_err(|cause| {
            Error::input(format!("has a damaged graph ({cause}); copy or compile it again"))
        })?;
        Self::new(path, &model, graph.len(), container)
    }

    fn new(path: &Path, model: &ModelDef, encoded_len: usize, container: Container) -> Result<Self> {
        let no_graph =
            || Error::input("holds no operators; give an .om, or the JSON that `atc --mode=1` writes");
        let main = &model.graph.first().filter(|graph| !graph.op.is_empty()).ok_or_else(no_graph)?.op;
        let attributes = Attributes::of(model, encoded_len);
        let all = model.graph.iter().flat_map(|graph| &graph.op);
        let operators: Vec<_> = all.map(|op| Operator::new(op, &attributes)).collect::<Result<_>>()?;
        let main = || main.iter().zip(&operators);

        let mut inputs = Vec::new();
        for (op, _) in main().filter(|(op, operator)| operator.is_input() && op.name != GEAR_INPUT) {
            inputs.push((attributes.int(&op.attr, "index")?, input_spec(op, &attributes)?));
        }
        inputs.sort_by_key(|(index, _)| index.unwrap_or(i64::MAX));

        let names = attributes.texts(&model.attr, "attr_model_out_nodes_name")?;
        let (mut outputs, mut output_sources) = (Vec::new(), Vec::new());
        if let Some((op, operator)) = main().find(|(op, _)| op.op_type == "NetOutput") {
            for (at, (tensor, (source, slot))) in op.input_desc.iter().zip(&operator.inputs).enumerate() {
                let name = names.get(at).filter(|_| names.len() == operator.inputs.len()).unwrap_or(source);
                let name = if name.contains(':') { name.clone() } else { format!("{name}:{slot}") };
                outputs.push(spec(name, &Descriptor::new(tensor, &attributes)?)?);
                output_sources.push((source.clone(), *slot));
            }
        }
        Ok(Self {
            path: path.to_owned(),
            name: model.name.clone(),
            soc_version: attributes.text(&model.attr, "soc_version")?,
            atc_version: attributes.text(&model.attr, "atc_version")?,
            has_gears: operators.iter().any(|operator| operator.name == GEAR_INPUT),
            inputs: inputs.into_iter().map(|(_, spec)| spec).collect(),
            outputs,
            output_sources,
            operators,
            container,
        })
    }

    /// The name that a dump configuration and the dump's folders use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The chip that the model was compiled for, such as `Ascend310`. Old files do not say.
    pub fn soc_version(&self) -> Option<&str> {
        self.soc_version.as_deref()
    }

    pub fn atc_version(&self) -> Option<&str> {
        self.atc_version.as_deref()
    }

    /// Whether shapes are chosen at run time, from gears or ranges.
    pub fn is_dynamic(&self) -> bool {
        let is_open = |spec: &TensorSpec| spec.fixed_shape().is_none();
        self.container.is_dynamic || self.has_gears || self.inputs.iter().chain(&self.outputs).any(is_open)
    }

    /// In the model's order, without the input that selects a gear.
    pub fn inputs(&self) -> Vec<TensorSpec> {
        self.inputs.clone()
    }

    /// Named `node:index`, or `node:index:name` with the ONNX output's name. With gears, shapes are the largest.
    pub fn outputs(&self) -> Vec<TensorSpec> {
        self.outputs.clone()
    }

    /// The main graph's operators, then those of its subgraphs.
    pub fn operators(&self) -> &[Operator] {
        &self.operators
    }

    /// Empty for JSON. For a file with sub-models, the root model's.
    pub fn partitions(&self) -> &[Partition] {
        &self.container.partitions
    }

    /// `None` for JSON, and for a file with sub-models.
    pub fn weight_bytes(&self) -> Option<u64> {
        self.container.weight_bytes
    }
}

fn open_file(path: &Path) -> Result<(File, u64)> {
    // Before opening, because opening a pipe waits for a writer.
    let metadata = path.metadata().map_err(Error::input)?;
    if !metadata.is_file() {
        return Err(Error::input("is not a regular file; name an .om or its JSON"));
    }
    Ok((File::open(path).map_err(Error::input)?, metadata.len()))
}

fn has_magic(file: &File) -> bool {
    let mut magic = [0; 4];
    file.read_exact_at(&mut magic, 0).is_ok() && magic == *om::MAGIC
}

fn read_json(file: File, len: u64) -> Result<ModelDef> {
    // The start comes first, so that a large file of another kind is not loaded to be refused.
    let (mut decoded, mut bytes) = (text::decode(file), Vec::new());
    decoded.by_ref().take(4096).read_to_end(&mut bytes).map_err(Error::input)?;
    if bytes.iter().find(|byte| byte.is_ascii_graphic()) != Some(&b'{') {
        return Err(Error::input("is neither an .om nor the JSON that `atc --mode=1` writes"));
    }
    if len > MAX_MESSAGE_BYTES {
        return Err(Error::input("is over the limit of 2 GiB; give the .om"));
    }
    decoded.read_to_end(&mut bytes).map_err(Error::input)?;
    let text = String::from_utf8(bytes).map_err(Error::input)?;
    // A name with a lost character would match no dump file, and JSON holds no NUL.
    if text.contains([char::REPLACEMENT_CHARACTER, '\0']) {
        return Err(Error::input("is not UTF-8; save it as UTF-8, or give the .om"));
    }
    serde_json::from_str(text.trim_matches(['\u{feff}', '\u{1a}'])).map_err(|cause| {
        let state = if cause.is_eof() { "is truncated" } else { "is not the JSON that atc writes" };
        Error::input(format!("{state} ({cause}); make it again with `atc --mode=1`, or give the .om"))
    })
}

fn input_spec(op: &OpDef, attributes: &Attributes) -> Result<TensorSpec> {
    let undescribed = || Error::input(format!("is damaged: the input {:?} has no description", op.name));
    let tensor = op.input_desc.first().or(op.output_desc.first()).ok_or_else(undescribed)?;
    let mut descriptor = Descriptor::new(tensor, attributes)?;
    // With gears, the descriptor has the largest one's shape.
    if let Some(declared) = attributes.ints(&op.attr, "_mbatch_origin_input_dims")? {
        descriptor.shape = declared;
    }
    spec(op.name.clone(), &descriptor)
}

fn spec(name: String, descriptor: &Descriptor) -> Result<TensorSpec> {
    let unsupported = || Error::input(format!("{name:?} has an element type that is not supported"));
    let dtype = descriptor.dtype.ok_or_else(unsupported)?;
    Tensor::check_rank(descriptor.shape.len()).map_err(|error| error.context(format!("{name:?}")))?;
    let dim = |&size: &i64| usize::try_from(size).map_or(Dim::Unknown, Dim::Fixed);
    let dims = (descriptor.shape != [-2]).then(|| descriptor.shape.iter().map(dim).collect());
    Ok(TensorSpec { name, dtype, dims })
}
