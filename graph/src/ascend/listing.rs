//! A compiled model as text.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter, Write};

use super::{AscendModel, Descriptor};

impl Display for AscendModel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        line(f, format!("Model:   {}", self.name()))?;
        line(f, format!("Chip:    {}", self.soc_version().unwrap_or("not recorded")))?;
        line(f, format!("atc:     {}", self.atc_version().unwrap_or("not recorded")))?;
        line(f, format!("Shapes:  {}", if self.is_dynamic() { "dynamic" } else { "fixed" }))?;
        if let Some(bytes) = self.weight_bytes() {
            writeln!(f, "Weights: {bytes} bytes")?;
        }
        for (title, specs) in [("Inputs", self.inputs()), ("Outputs", self.outputs())] {
            writeln!(f, "\n{title}:")?;
            for spec in specs {
                line(f, format!("  {}  {} {}", spec.name, spec.dtype, spec.shape_text()))?;
            }
        }

        let mut counts = BTreeMap::<&str, usize>::new();
        self.operators().iter().for_each(|operator| *counts.entry(&operator.op_type).or_default() += 1);
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|&(_, count)| Reverse(count));
        writeln!(f, "\nOperator counts ({} in all):", self.operators().len())?;
        counts.iter().try_for_each(|(op_type, count)| line(f, format!("  {count:>5}  {op_type}")))?;

        writeln!(f, "\nOperators:")?;
        for operator in self.operators() {
            let outputs: Vec<String> = operator.outputs.iter().map(describe).collect();
            line(f, format!("  {} ({})  {}", operator.name, operator.op_type, outputs.join("; ")))?;
            if !operator.original_names.is_empty() {
                line(f, format!("      from {}", operator.original_names.join(", ")))?;
            }
        }
        Ok(())
    }
}

fn describe(tensor: &Descriptor) -> String {
    let dtype = tensor.dtype.map_or("?".into(), |dtype| dtype.to_string());
    let layout = tensor.layout.map_or("?".into(), |layout| layout.to_string());
    format!("{dtype} {layout} {:?}", tensor.shape)
}

/// Text from a file must not break lines or steer the terminal.
fn line(f: &mut Formatter<'_>, text: String) -> fmt::Result {
    for character in text.trim_end_matches(' ').chars() {
        if character.is_control() { character.escape_default().fmt(f)? } else { f.write_char(character)? }
    }
    writeln!(f)
}
