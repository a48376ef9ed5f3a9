//! The prompt, with history and completion.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use accelrig_feeds::text::printable;
use accelrig_feeds::{Error, Result, create_folder};
use rustyline::completion::{Completer, FilenameCompleter, Pair, Quote, escape, extract_word, unescape};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor};

use super::Shell;
use crate::cli::ShellCommand;
use crate::console;
use crate::exit::Exit;

const PROMPT: &str = "PrecisionTool > ";
const PATH_FLAGS: [&str; 5] = ["-f", "-g", "-o", "-lt", "-rt"];

pub fn converse(shell: &mut Shell) -> Result<Exit> {
    let failed = |cause: ReadlineError| Error::system(format!("cannot use the terminal: {cause}"));
    let config =
        Config::builder().completion_type(CompletionType::List).max_history_size(1000).map_err(failed)?;
    let mut editor = Editor::<Names, FileHistory>::with_config(config.build()).map_err(failed)?;
    // History is a convenience, so a file that cannot be read or written is no error.
    let history = history_file().filter(|file| file.parent().is_some_and(|it| create_folder(it).is_ok()));
    history.iter().for_each(|file| drop(editor.load_history(file)));
    let [left, right] = [&shell.paths.target, &shell.paths.reference].map(|path| {
        printable(&format!("{}{}", path.display(), if path.exists() { "" } else { " (missing)" }))
    });
    shell.console.say(format!("Left (target):     {left}\nRight (reference): {right}"))?;
    shell.console.say("`help` lists the commands, Tab completes names, and Ctrl-D leaves.")?;
    let mut completed_for = None;
    loop {
        let sides = (shell.paths.target.clone(), shell.paths.reference.clone(), shell.paths.compiled.clone());
        if completed_for.replace(sides.clone()) != Some(sides) {
            editor.set_helper(Some(Names::of(shell)));
        }
        let line = match editor.readline(PROMPT) {
            Ok(line) => line,
            Err(ReadlineError::Eof) => return Ok(Exit::Success),
            Err(ReadlineError::Interrupted) => return Ok(Exit::Interrupted),
            Err(cause) => return Err(failed(cause)),
        };
        if editor.add_history_entry(line.trim()).unwrap_or(false) {
            history.iter().for_each(|file| drop(editor.append_history(file)));
        }
        match shell.run_line(&line, &mut true) {
            Ok(flow) if flow.is_break() => return Ok(Exit::Success),
            Ok(_) => {}
            Err(error) => console::error(&error),
        }
    }
}

fn history_file() -> Option<PathBuf> {
    let folder = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute());
    let state = folder("XDG_STATE_HOME").or_else(|| Some(folder("HOME")?.join(".local/state")))?;
    Some(state.join(Path::new("accelrig/shell_history")))
}

struct Names {
    nodes: BTreeSet<String>,
    tensors: BTreeSet<String>,
}

impl Names {
    /// What cannot be opened offers no names; the command that needs it says why.
    fn of(shell: &Shell) -> Self {
        let nodes = shell.graphs().unwrap_or_default().iter().flat_map(|graph| &graph.nodes);
        let tensors = shell.dumps().into_iter().flat_map(|dumps| dumps.names());
        Self { nodes: nodes.map(|node| node.name.clone()).collect(), tensors: tensors.cloned().collect() }
    }
}

fn ends_word(character: char) -> bool {
    " \t;'\"#\\".contains(character)
}

impl Completer for Names {
    type Candidate = Pair;

    fn complete(&self, line: &str, position: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let (start, typed) = extract_word(line, position, Some('\\'), |it| " \t;".contains(it));
        let typed = unescape(typed, Some('\\'));
        let earlier = Vec::from_iter(line[..start].rsplit(';').next().unwrap_or_default().split_whitespace());
        let commands = BTreeSet::from_iter(ShellCommand::names());
        let names = match earlier[..] {
            [] | ["help"] => &commands,
            [.., flag] if PATH_FLAGS.contains(&flag) => &BTreeSet::new(),
            ["pt" | "cp", ..] => &self.tensors,
            _ => &self.nodes,
        };
        let offered = names.iter().filter(|name| name.starts_with(&*typed)).map(|name| Pair {
            display: name.clone(),
            replacement: escape(name.clone(), Some('\\'), ends_word, Quote::None),
        });
        let (start, mut pairs) = match Vec::from_iter(offered) {
            none if none.is_empty() && !earlier.is_empty() => {
                FilenameCompleter::new().complete_path(line, position)?
            }
            some => (start, some),
        };
        // The editor would hand control characters straight to the terminal.
        pairs.retain(|pair| !pair.replacement.contains(char::is_control));
        Ok((start, pairs))
    }
}

impl rustyline::hint::Hinter for Names {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Names {}
impl rustyline::validate::Validator for Names {}
impl rustyline::Helper for Names {}
