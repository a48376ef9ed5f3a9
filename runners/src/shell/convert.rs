//! `dc`: an NPU's dump files as .npy.

use std::path::Path;

use accelrig_core::names::nearest;
use accelrig_core::paths::name_of;
use accelrig_feeds::npu::{DumpFile, DumpTensor, Layout, find_runs};
use accelrig_feeds::text::printable;
use accelrig_feeds::{Error, FileNames, FileSet, Result, Tensor};
use ndarray::ArrayViewD;

use super::Shell;
use super::dumps::not_a_file;
use crate::debugger::Page;

impl Shell {
    pub(super) fn convert(
        &self,
        page: &mut Page,
        name: &str,
        format: Option<Layout>,
        output: Option<&Path>,
    ) -> Result<()> {
        let default =
            self.paths.temp.join(if format.is_some() { "decode/dump_convert" } else { "decode/dump_decode" });
        let (mut stems, mut files, mut lines) = (FileNames::default(), FileSet::default(), Vec::new());
        for dump in self.dump_files(name)? {
            let stem = stems.stem_for(&name_of(&dump.path));
            let read = |(title, stored): (String, &DumpTensor)| Ok((title, in_layout(stored, format)?));
            let tensors: Vec<_> = tensors_of(&dump).map(read).collect::<Result<_>>()?;
            if let Some(format) =
                format.filter(|&format| tensors.iter().all(|(_, (_, layout))| *layout != format))
            {
                return Err(Error::in_file(
                    &dump.path,
                    format!("none of its tensors can be put in {format}; leave out -f"),
                ));
            }
            for (title, (tensor, layout)) in tensors {
                let path = output.unwrap_or(&default).join(format!("{stem}.{title}.npy"));
                files.add_tensor(&path, &title, &tensor)?;
                lines.push(format!(
                    "Wrote {}: {} {:?} {layout}",
                    path.display(),
                    tensor.dtype(),
                    tensor.shape()
                ));
            }
        }
        files.commit()?;
        lines.iter().for_each(|line| page.line(0, line));
        Ok(())
    }

    /// A path, or else the target's files of that name or operator.
    fn dump_files(&self, name: &str) -> Result<Vec<DumpFile>> {
        if let Some(path) = self.file_named(name) {
            return Ok(vec![DumpFile::open(path)?]);
        }
        let (mut found, mut others) = (Vec::new(), Vec::new());
        let runs = find_runs(&self.paths.target).map_err(|error| not_a_file(name, error))?;
        for file in runs.iter().flat_map(|run| &run.files) {
            let dump = file.open()?;
            if [&file.name, &dump.op_name, &name_of(&file.path)].iter().any(|it| *it == name) {
                found.push(dump);
            } else {
                others.push(dump.op_name);
            }
        }
        let shown = printable(name);
        match (found.is_empty(), others.is_empty()) {
            (false, _) => Ok(found),
            (_, true) => {
                Err(Error::input(format!("'{shown}' is no file, and the target is not an NPU's dump")))
            }
            _ => Err(Error::input(format!(
                "'{shown}' is no file or dumped operator; the nearest are {}",
                nearest(name, others)
            ))),
        }
    }
}

/// Each with a title such as `input.0`.
pub fn tensors_of(dump: &DumpFile) -> impl Iterator<Item = (String, &DumpTensor)> {
    let roles = [("input", &dump.inputs), ("output", &dump.outputs)].into_iter();
    roles.flat_map(|(role, tensors)| {
        tensors.iter().enumerate().map(move |(slot, it)| (format!("{role}.{slot}"), it))
    })
}

/// In `wanted` if that only reorders its axes, such as NCHW to NHWC. A bias, say, stays as it is.
fn in_layout(stored: &DumpTensor, wanted: Option<Layout>) -> Result<(Tensor, Layout)> {
    let original = stored.original();
    if wanted == Some(stored.layout) && !original.as_ref().is_ok_and(|it| it.1 == stored.layout) {
        return Ok((stored.read_stored()?, stored.layout));
    }
    let (tensor, layout) = (stored.read()?, original?.1);
    let Some(wanted) = wanted else { return Ok((tensor, layout)) };
    let (from, to) = (layout.to_string(), wanted.to_string());
    let order: Option<Vec<usize>> = to.chars().map(|axis| from.find(axis)).collect();
    let is_plain = |name: &str| {
        name.len() == tensor.shape().len() && name.len() > 3 && name.chars().all(|it| "NCDHW".contains(it))
    };
    let Some(order) = order.filter(|_| is_plain(&from) && is_plain(&to)) else {
        return Ok((tensor, if wanted == Layout::Nd { wanted } else { layout }));
    };
    let shape = Vec::from_iter(order.iter().map(|&axis| tensor.shape()[axis]));
    let with_bytes = [tensor.shape(), &[tensor.dtype().size()]].concat();
    let view = ArrayViewD::from_shape(with_bytes, tensor.bytes()).map_err(Error::input)?;
    let bytes = Vec::from_iter(view.permuted_axes([&order[..], &[order.len()]].concat()).iter().copied());
    Ok((Tensor::from_bytes(tensor.dtype(), &shape, &bytes)?, wanted))
}
