//! Which nodes draw random numbers.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::proto::{FunctionId, ModelProto, NodeProto, TENSORFLOW_DOMAIN, nested_nodes};
use super::weight::{Weight, constant_of, weights_of};

/// Finds a weight by name in the enclosing graphs.
type Scope<'a> = dyn Fn(&str) -> Option<Weight> + 'a;

pub struct Randomness<'a> {
    functions: &'a HashMap<FunctionId, usize>,
    function_draws: Vec<bool>,
}

impl<'a> Randomness<'a> {
    pub fn new(model: &ModelProto, functions: &'a HashMap<FunctionId, usize>) -> Self {
        let mut this = Self { functions, function_draws: vec![false; model.functions.len()] };
        let mut callers = vec![Vec::new(); model.functions.len()];
        let mut drawing = Vec::new();
        for (position, function) in model.functions.iter().enumerate() {
            for callee in
                nested_nodes(&function.nodes).iter().filter_map(|node| functions.get(&node.callee()))
            {
                callers[*callee].push(position);
            }
            let constants = function.nodes.iter().filter_map(|node| constant_of(node)).collect();
            if this.any_draws(&function.nodes, &constants, &|_| None) {
                drawing.push(position);
            }
        }
        // A work list, because calls may nest to any depth, or even form a cycle.
        while let Some(function) = drawing.pop() {
            if !std::mem::replace(&mut this.function_draws[function], true) {
                drawing.append(&mut callers[function]);
            }
        }
        this
    }

    pub fn draws(&self, node: &NodeProto, weights: &HashMap<String, Weight>) -> bool {
        self.draws_in(node, &|name| weights.get(name).cloned())
    }

    fn draws_in(&self, node: &NodeProto, scope: &Scope) -> bool {
        if let Some(&function) = self.functions.get(&node.callee()) {
            return self.function_draws[function];
        }
        match node.op() {
            op if node.domain.as_deref() == Some(TENSORFLOW_DOMAIN) => {
                op.starts_with("Random") || op.ends_with("TruncatedNormal") || op == "Multinomial"
            }
            "RandomNormal" | "RandomNormalLike" | "RandomUniform" | "RandomUniformLike" | "Multinomial"
            | "Bernoulli" => true,
            // A training mode that is only known at run time may be on.
            "Dropout" => node.input(2).is_some_and(|mode| !scope(mode).is_some_and(|mode| is_false(&mode))),
            _ => node.bodies().any(|body| self.any_draws(&body.nodes, &weights_of(body).collect(), scope)),
        }
    }

    fn any_draws(&self, nodes: &[Arc<NodeProto>], local: &HashMap<&str, Weight>, outer: &Scope) -> bool {
        nodes.iter().any(|node| self.draws_in(node, &|name| local.get(name).cloned().or_else(|| outer(name))))
    }
}

fn is_false(flag: &Weight) -> bool {
    let is_inline = matches!(flag, Weight::Dense(tensor) if !tensor.is_external());
    is_inline && flag.scalar(Path::new("")) == Some(0.0)
}
