fn main() -> std::process::ExitCode {
    accelrig::main(None)
}
