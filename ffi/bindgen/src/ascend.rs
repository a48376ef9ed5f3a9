pub fn builder() -> bindgen::Builder {
    bindgen::builder()
}
