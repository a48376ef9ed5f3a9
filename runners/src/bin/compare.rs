fn main() -> std::process::ExitCode {
    accelrig::main(Some("compare"))
}
