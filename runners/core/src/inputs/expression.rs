//! Dimensions that exporters name by a formula, such as `past + seq` or `floor(height/2)`.

use std::collections::BTreeMap;

/// Sizes of named dimensions.
pub type Sizes = BTreeMap<String, usize>;

/// Bounds the depth of the parser's recursion.
const LONGEST: usize = 256;

struct Parser<'a, F> {
    rest: &'a str,
    variable: F,
}

impl<'a, F: FnMut(&'a str) -> Option<f64>> Parser<'a, F> {
    fn accept(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn sum(&mut self) -> Option<f64> {
        let mut value = self.product()?;
        while let Some(sign) = ["+", "-"].into_iter().find(|it| self.accept(it)) {
            value += if sign == "+" { self.product()? } else { -self.product()? };
        }
        Some(value)
    }

    fn product(&mut self) -> Option<f64> {
        let mut value = self.factor()?;
        while let Some(operator) = ["*", "//", "/", "%"].into_iter().find(|it| self.accept(it)) {
            value = match (operator, self.factor()?) {
                ("*", other) => value * other,
                ("//", other) => (value / other).floor(),
                ("/", other) => value / other,
                (_, other) => value.rem_euclid(other),
            };
        }
        Some(value)
    }

    fn factor(&mut self) -> Option<f64> {
        if self.accept("-") {
            return self.factor().map(|value| -value);
        }
        let end =
            self.rest.find(|c: char| !c.is_alphanumeric() && !"_.".contains(c)).unwrap_or(self.rest.len());
        let word;
        (word, self.rest) = self.rest.split_at(end);
        let value = match word.chars().next() {
            _ if self.accept("(") => self.call(word)?,
            Some('0'..='9') => word.parse().ok()?,
            first => first.and_then(|_| (self.variable)(word))?,
        };
        if self.accept("**") { Some(value.powf(self.factor()?)) } else { Some(value) }
    }

    /// A function with no name is a pair of brackets.
    fn call(&mut self, function: &str) -> Option<f64> {
        let first = self.sum()?;
        let second = if self.accept(",") { Some(self.sum()?) } else { None };
        // The nudge undoes the rounding in a third times three.
        let value = match (function.to_lowercase().as_str(), second) {
            ("", None) => first,
            ("floor", None) => (first + 1e-9).floor(),
            ("ceil" | "ceiling", None) => (first - 1e-9).ceil(),
            ("min", Some(second)) => first.min(second),
            ("max", Some(second)) => first.max(second),
            _ => return None,
        };
        self.accept(")").then_some(value)
    }
}

fn compute<'a>(formula: &'a str, variable: impl FnMut(&'a str) -> Option<f64>) -> Option<f64> {
    let mut parser = Parser { rest: Some(formula).filter(|it| it.len() <= LONGEST)?, variable };
    parser.sum().filter(|_| parser.rest.trim().is_empty())
}

fn whole(value: f64) -> Option<usize> {
    (value > -0.5 && (value - value.round()).abs() < 1e-6).then_some(value.round() as usize)
}

/// The names in a formula; none for a plain name.
pub fn variables(dim: &str) -> Vec<&str> {
    let mut names = Vec::new();
    let note = |name| {
        names.push(name);
        Some(1.0)
    };
    if compute(dim, note).is_some() && names != [dim] { names } else { Vec::new() }
}

/// The size of `dim`: as it is given, by its formula, or from a given formula in which it is the only unknown.
pub fn size_of(dim: &str, known: &Sizes) -> Option<usize> {
    let given = |name: &str| known.get(name).map(|&size| size as f64);
    let solved = |name: &str| {
        known.iter().find_map(|(formula, &size)| {
            let at = |guess: f64| compute(formula, |it| if it == name { Some(guess) } else { given(it) });
            let guess = whole((size as f64 - at(0.0)?) / (at(1.0)? - at(0.0)?))? as f64;
            (at(guess)? == size as f64).then_some(guess)
        })
    };
    known.get(dim).copied().or_else(|| whole(compute(dim, |name| given(name).or_else(|| solved(name)))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_follow_from_formulas_in_both_directions() {
        let known = Sizes::from([("seq".into(), 3), ("h".into(), 225), ("past + seq".into(), 8)]);
        for (dim, size) in [
            ("seq", Some(3)),
            ("2*seq + 1", Some(7)),
            ("floor(h/2 - 1/2) + 1", Some(113)),
            ("((h - 1)//32)**2 + 1", Some(50)),
            ("Min(512, seq)", Some(3)),
            ("past", Some(5)),
            ("past + 1", Some(6)),
            ("h/2", None),
            ("seq - h", None),
            ("other", None),
            ("seq len", None),
        ] {
            assert_eq!(size_of(dim, &known), size, "{dim}");
        }
        assert_eq!(
            ["a+b", "a", "a b", "Addx_dim_0"].map(variables),
            [vec!["a", "b"], vec![], vec![], vec![]]
        );
    }
}
