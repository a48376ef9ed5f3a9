//! Which input's first axis counts as the batch.

use std::time::Duration;

use accelrig_feeds::{Result, TensorSpec};

use crate::console::{self, printable};
use crate::inputs::input_named;

const PATIENCE: Duration = Duration::from_secs(15);

/// The index of that input, and a warning if it had to be guessed.
pub fn choose(
    inputs: &[TensorSpec],
    shapes: &[Vec<usize>],
    flag: Option<&str>,
) -> Result<(usize, Option<String>)> {
    if let Some(name) = flag {
        return Ok((input_named(inputs, name).map_err(|error| error.context("--anchor"))?, None));
    }
    // A scalar has no batch to disagree about.
    let batches: Vec<_> =
        shapes.iter().enumerate().filter_map(|(index, shape)| Some((index, *shape.first()?))).collect();
    let Some(&(first, batch)) = batches.first() else { return Ok((0, None)) };
    if batches.iter().all(|&(_, size)| size == batch) {
        return Ok((first, None));
    }
    if let Some(chosen) = console::is_interactive().then(|| ask(inputs, shapes)).flatten() {
        return Ok((chosen, None));
    }
    let name = &inputs[first].name;
    Ok((
        first,
        Some(format!(
            "the inputs disagree on the batch size: counting {batch} from '{name}'; --anchor chooses"
        )),
    ))
}

fn ask(inputs: &[TensorSpec], shapes: &[Vec<usize>]) -> Option<usize> {
    let mut question = format!("The model has multiple input anchors ({}):\n", inputs.len());
    for (index, (input, shape)) in inputs.iter().zip(shapes).enumerate() {
        question += &format!("{}. {} {shape:?}\n", index + 1, printable(&input.name));
    }
    question += "Which one's batch size should throughput count?";
    for _ in 0..3 {
        let answer = console::ask(&question, PATIENCE).filter(|answer| !answer.is_empty())?;
        let by_number = answer.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        if let Some(index) =
            by_number.filter(|&index| index < inputs.len()).or(input_named(inputs, &answer).ok())
        {
            return Some(index);
        }
        question = format!("Enter a number from 1 to {}:", inputs.len());
    }
    None
}
