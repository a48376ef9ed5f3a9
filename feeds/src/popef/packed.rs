//! An ONNX model in a PopEF-style file: metadata with its anchors, and the model in an opaque blob.

use std::path::Path;

use super::framing::blob_head;
use super::schema_capnp::BlobKind;
use super::write::write_stamped;
use super::{Anchor, Direction, Metadata, Popef, TensorInfo, messages};
use crate::{AtomicFile, DType, Error, Result, TensorSpec};

const ONNX_BLOB: &str = "accelrig.onnx";
/// An engine option whose value is the handle of an anchor that is listed as float32 for want of bfloat16.
const BFLOAT16_OPTION: &str = "accelrig.bfloat16";
const MAIN_PROGRAM: u32 = 0;

/// What [`write_model`] stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PackedModel {
    pub onnx: Vec<u8>,
    pub inputs: Vec<TensorSpec>,
    pub outputs: Vec<TensorSpec>,
}

impl PackedModel {
    /// The ONNX model that `files` hold between them, or `None` if they hold none.
    pub fn find(files: &[Popef]) -> Result<Option<PackedModel>> {
        let opaques = files.iter().flat_map(|file| file.opaques.iter().map(move |blob| (&file.path, blob)));
        let mut models = opaques.filter(|(_, blob)| blob.name == ONNX_BLOB);
        let Some((path, blob)) = models.next() else { return Ok(None) };
        let name = &blob.executable;
        if let Some((other_path, other)) = models.next() {
            let cause =
                format!("holds a second model, {:?} after {name:?}; give one model", other.executable);
            return Err(Error::in_file(other_path, cause));
        }
        let metadata = files.iter().flat_map(|file| &file.metadata).find(|found| found.executable == *name);
        let metadata = metadata.ok_or_else(|| {
            Error::in_file(
                path,
                format!("the metadata of the model {name:?} is missing; give all of its files"),
            )
        })?;
        let specs = |direction| {
            let anchors = metadata.anchors.iter().filter(|anchor| anchor.direction == direction);
            anchors.map(|anchor| spec_of(anchor, metadata, path)).collect::<Result<Vec<_>>>()
        };
        let (inputs, outputs) = (specs(Direction::Input)?, specs(Direction::Output)?);
        Ok(Some(PackedModel { onnx: blob.payload.read()?, inputs, outputs }))
    }
}

fn spec_of(anchor: &Anchor, metadata: &Metadata, path: &Path) -> Result<TensorSpec> {
    let Anchor { name, handle, info, .. } = anchor;
    let is_bfloat16 =
        metadata.engine_options.iter().any(|(key, value)| key == BFLOAT16_OPTION && value == handle);
    let dtype = if is_bfloat16 { Some(DType::BF16) } else { info.dtype() };
    let dtype = dtype
        .filter(|dtype| dtype.bytes_for(&info.shape).is_some())
        .ok_or_else(|| Error::in_file(path, format!("the anchor {name:?} is not supported: {info}")))?;
    Ok(TensorSpec::fixed(name, dtype, &info.shape))
}

/// Packs an ONNX model under the executable name `name`. Every input and output needs a fixed shape.
pub fn write_model(
    path: &Path,
    name: &str,
    onnx: &[u8],
    inputs: &[TensorSpec],
    outputs: &[TensorSpec],
) -> Result<()> {
    // PopEF links blobs by this name, and requires one.
    let name = if name.is_empty() { "model" } else { name };
    let mut metadata = Metadata {
        executable: name.to_owned(),
        replication_factor: 1,
        num_processes: 1,
        device_iterations: 1,
        is_inference: true,
        main_programs: vec![MAIN_PROGRAM],
        program_names: vec![(MAIN_PROGRAM, "main".into())],
        ..Metadata::default()
    };
    for (direction, specs) in [(Direction::Input, inputs), (Direction::Output, outputs)] {
        for spec in specs {
            let anchor = anchor_for(spec, direction)?;
            if spec.dtype == DType::BF16 {
                metadata.engine_options.push((BFLOAT16_OPTION.into(), anchor.handle.clone()));
            }
            metadata.anchors.push(anchor);
        }
    }
    let mut file = AtomicFile::create(path)?;
    write_stamped(&mut file, name, |sink| {
        sink.put(&blob_head(BlobKind::Metadata, &messages::encode_metadata(&metadata), 0))?;
        sink.put(&blob_head(BlobKind::Opaque, &messages::encode_opaque(ONNX_BLOB, name), onnx.len() as u64))?;
        sink.put(onnx)
    })?;
    file.commit()
}

fn anchor_for(spec: &TensorSpec, direction: Direction) -> Result<Anchor> {
    let unfit = |why| Error::input(format!("{:?} has the shape {}, {why}", spec.name, spec.shape_text()));
    let shape = spec.fixed_shape().ok_or_else(|| unfit("but a PopEF anchor needs a fixed one"))?;
    spec.dtype.bytes_for(&shape).ok_or_else(|| unfit("which is impossibly large"))?;
    let prefix = if direction == Direction::Input { "h2d_" } else { "anchor_d2h_" };
    Ok(Anchor {
        name: spec.name.clone(),
        handle: format!("{prefix}{}", spec.name),
        direction,
        info: TensorInfo::new(spec.dtype, &shape),
        programs: vec![MAIN_PROGRAM],
        is_per_replica: false,
        use_remote_buffers: false,
        repeats: 0,
    })
}
