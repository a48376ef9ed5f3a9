//! Which input's batch counts the items.

use accelrig_core::Context;
use accelrig_core::inputs::input_named;
use accelrig_feeds::text::printable;
use accelrig_feeds::{Result, TensorSpec};

/// The index of that input, and a warning if it had to be guessed.
pub fn choose(
    inputs: &[TensorSpec],
    shapes: &[Vec<usize>],
    (axes, is_named): (&[usize], &[bool]),
    flag: Option<&str>,
    context: &Context,
) -> Result<(usize, Option<String>)> {
    if let Some(name) = flag {
        return Ok((input_named(inputs, name).map_err(|error| error.context("--anchor"))?, None));
    }
    // A scalar has no batch to disagree about.
    let mut batches: Vec<_> = shapes
        .iter()
        .enumerate()
        .filter_map(|(index, shape)| Some((index, *shape.get(axes[index])?)))
        .collect();
    // Beside an axis that is named as the batch, a first axis is only a guess.
    if is_named.contains(&true) {
        batches.retain(|it| is_named[it.0]);
    }
    let Some(&(first, batch)) = batches.first() else { return Ok((0, None)) };
    if batches.iter().all(|&(_, size)| size == batch) {
        return Ok((first, None));
    }
    if let Some(chosen) = ask(inputs, shapes, context) {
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

fn ask(inputs: &[TensorSpec], shapes: &[Vec<usize>], context: &Context) -> Option<usize> {
    let mut question = format!("The model has multiple input anchors ({}):\n", inputs.len());
    for (index, (input, shape)) in inputs.iter().zip(shapes).enumerate() {
        question += &format!("{}. {} {shape:?}\n", index + 1, printable(&input.name));
    }
    question += "Which one's batch size should throughput count?";
    for _ in 0..3 {
        let answer = context.observer().ask(&question).filter(|answer| !answer.is_empty())?;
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
