//! The inputs, outputs and gears of a loaded model.

use accelrig_feeds::{Error, Result};

use super::gears::Gears;
use super::library::{Library, acl, text};
use super::loaded::{LoadedModel, NO_DIMS, Port};

/// Inputs that atc adds, and that the user never feeds.
const GEAR_INPUT: &str = "ascend_mbatch_shape_data";
const DYNAMIC_AIPP_INPUT: &str = "ascend_dynamic_aipp_data";

pub struct Signature {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub gears: Option<Gears>,
}

impl LoadedModel {
    pub fn signature(self, library: &Library) -> Result<Signature> {
        let (api, description, mut dims) = (&library.api, self.description.ptr(), NO_DIMS);
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        // SAFETY: the description is live and owns the names, and each index is below its count.
        unsafe {
            for index in 0..api.aclmdlGetNumInputs(description) {
                // Only V2 gives an AIPP image's dims as it is stored, such as 1.5 H for YUV.
                acl!(library, aclmdlGetInputDimsV2(description, index, &mut dims))?;
                let name = text(api.aclmdlGetInputNameByIndex(description, index));
                let type_code = api.aclmdlGetInputDataType(description, index);
                let bytes = api.aclmdlGetInputSizeByIndex(description, index);
                inputs.push(Port::new(name, type_code, &dims, index, bytes)?);
            }
            for index in 0..api.aclmdlGetNumOutputs(description) {
                acl!(library, aclmdlGetOutputDims(description, index, &mut dims))?;
                let name = text(api.aclmdlGetOutputNameByIndex(description, index));
                let type_code = api.aclmdlGetOutputDataType(description, index);
                let bytes = api.aclmdlGetOutputSizeByIndex(description, index);
                outputs.push(Port::new(name, type_code, &dims, index, bytes)?);
            }
        }
        if outputs.is_empty() {
            return Err(Error::system("AscendCL lists no outputs for the model"));
        } else if inputs.iter().any(|input| input.spec.name.starts_with(DYNAMIC_AIPP_INPUT)) {
            return Err(Error::input(
                "dynamic AIPP is not supported; compile the model with `aipp_mode: static`",
            ));
        }
        let selector = inputs.iter().position(|input| input.spec.name == GEAR_INPUT);
        let gears = selector.map(|index| Gears::read(library, self, inputs.remove(index))).transpose()?;
        Ok(Signature { inputs, outputs, gears })
    }
}
