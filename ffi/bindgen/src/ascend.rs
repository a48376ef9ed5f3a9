//! Our own declaration of the part of AscendCL that we call.

pub fn builder() -> bindgen::Builder {
    bindgen::builder()
        .header("ffi/include/acl_subset.h")
        .allowlist_item("acl.*|ACL_.*")
        .dynamic_library_name("Api")
        // CANN may spread the functions over two libraries, so neither has to hold them all.
        .dynamic_link_require_all(false)
}
