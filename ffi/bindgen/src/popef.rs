//! The Cap'n Proto code for PopEF's messages. It needs the `capnp` compiler on `PATH`.

use std::error::Error;

pub fn generate() -> Result<String, Box<dyn Error>> {
    let output = tempfile::tempdir()?;
    capnpc::CompilerCommand::new()
        .src_prefix("feeds/src/popef")
        .file("feeds/src/popef/schema.capnp")
        .default_parent_module(vec!["popef".into()])
        .output_path(output.path())
        .run()?;
    let code = std::fs::read_to_string(output.path().join("schema_capnp.rs"))?;
    // Otherwise the committed file would differ between machines whose compilers generate the same code.
    Ok(code.split_inclusive('\n').filter(|line| !line.starts_with("// capnp binary version")).collect())
}
