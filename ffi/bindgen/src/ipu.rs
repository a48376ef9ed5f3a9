//! The C header of our shim around the Poplar SDK.

pub fn builder() -> bindgen::Builder {
    bindgen::builder()
        .header("ffi/shim/ipu.h")
        .allowlist_function("ipu_.*")
        .derive_default(true)
        .dynamic_library_name("Api")
        .dynamic_link_require_all(true)
}
