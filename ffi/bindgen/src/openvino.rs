//! The part of OpenVINO's C API that we call, from the headers in its wheel.

const FUNCTIONS: &[&str] = &[
    "ov_get_last_err_msg|ov_free|ov_get_openvino_version|ov_version_free|ov_available_devices_free",
    "ov_core_(create|free|get_available_devices|get_property|set_property|compile_model|import_model)",
    "ov_core_read_model(_from_memory_buffer)?",
    "ov_model_(free|inputs_size|outputs_size|const_input_by_index|const_output_by_index|reshape)",
    "ov_model_const_(input|output)_by_name",
    "ov_port_get_(any_name|partial_shape|element_type)|ov_output_const_port_free",
    "ov_partial_shape_free|ov_shape_free",
    "ov_compiled_model_(free|get_property|create_infer_request|export_model)",
    "ov_compiled_model_(input|output)(s_size|_by_index|_by_name)",
    "ov_infer_request_(free|set_callback|start_async|wait|set_tensor|get_tensor)",
    "ov_infer_request_(set_input|set_output|get_output)_tensor_by_index",
    "ov_infer_request_get_profiling_info|ov_profiling_info_list_free",
    "ov_tensor_(create_from_host_ptr|get_shape|get_element_type|data|free)",
];

pub fn builder(headers: &str) -> bindgen::Builder {
    bindgen::builder()
        .header(format!("{headers}/openvino/c/openvino.h"))
        .clang_arg(format!("-I{headers}"))
        .allowlist_function(FUNCTIONS.join("|"))
        .dynamic_library_name("Api")
        .dynamic_link_require_all(true)
}
