//! The part of TensorFlow's C API that we call, from the headers in its wheel.

const FUNCTIONS: &[&str] = &[
    "TF_(Version|NewStatus|DeleteStatus|GetCode|Message)",
    "TF_(NewGraph|DeleteGraph|GraphImportGraphDef|GraphOperationByName|GraphGetTensorNumDims|GraphGetTensorShape)",
    "TF_(New|Delete)ImportGraphDefOptions|TF_Operation(NumOutputs|OutputType)",
    "TF_(NewSessionOptions|DeleteSessionOptions|SetConfig|NewSession|DeleteSession|SessionRun)",
    "TF_(NewTensor|DeleteTensor|TensorType|NumDims|Dim|TensorData)",
];

pub fn builder(headers: &str) -> bindgen::Builder {
    bindgen::builder()
        .header(format!("{headers}/tensorflow/c/c_api.h"))
        .clang_arg(format!("-I{headers}"))
        .allowlist_function(FUNCTIONS.join("|"))
        .dynamic_library_name("Api")
        .dynamic_link_require_all(true)
}
